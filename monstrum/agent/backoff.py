import asyncio
import random
import time


class Backoff:
    """Pauses that double up to a limit. An attempt that lasted a while starts them over."""

    FIRST, LONGEST, STABLE = 1.0, 60.0, 30.0

    def __init__(self) -> None:
        self.pause, self.began = self.FIRST, time.monotonic()

    def next(self) -> float:
        if time.monotonic() - self.began > self.STABLE:
            self.pause = self.FIRST
        pause, self.pause = self.pause, min(2 * self.pause, self.LONGEST)
        return pause * random.uniform(0.5, 1)  # So that many do not return at the same moment.

    async def wait(self) -> None:
        await asyncio.sleep(self.next())
        self.began = time.monotonic()
