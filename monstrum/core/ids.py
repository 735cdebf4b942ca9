import secrets
import threading
import time
from uuid import UUID

_lock = threading.Lock()
_last = 0


def new_id(after: UUID | None = None) -> UUID:
    """A version 7 UUID that sorts after this process's earlier ones, and after `after`."""
    global _last
    with _lock:
        floor = ((after.int >> 80 << 12) | (after.int >> 64 & 0xFFF)) if after else 0
        _last = tick = max(time.time_ns() * 4096 // 1_000_000, _last + 1, floor + 1)
    high = (tick >> 12 << 16) | 0x7000 | (tick & 0xFFF)
    return UUID(int=high << 64 | 1 << 63 | secrets.randbits(62))
