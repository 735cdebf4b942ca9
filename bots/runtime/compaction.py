"""Keeps a conversation inside the model's context by summarising its oldest part."""

import zlib
from collections.abc import Sequence
from itertools import accumulate

import msgspec

from bots.history.models import Conversation, Message
from bots.prompts.templates import template_for
from bots.runtime.state import Run, Size
from monstrum.core import prepared
from monstrum.core.text import shorten
from monstrum.providers import messages as m
from monstrum.providers.choice import BYTES_PER_TOKEN, IMAGE_TOKENS, Model, measure

DEFAULT_WINDOW = 100_000  # For a model that does not say. If it is less, the provider will.
_FULL = 0.7  # The rest is for the answer, and for what an estimate gets wrong.
_KEPT = 0.25
_SUMMARY_TOKENS = 2000


def messages(run: Run) -> list[m.Message]:
    """What the model is shown: the summary, if there is one, and what came after it."""
    recent = [row.neutral for row in run.transcript if row.parts]
    if not run.conversation.summary:
        return recent
    text = f"[A summary of the conversation so far]\n{run.conversation.summary}"
    if not any(row.role == "user" for row in run.own_messages()):
        text += f"\n\n[The request that you are working on]\n{run.task.instruction}"
    return [m.Message("user", [m.Text(text)]), *recent]


def size_of(run: Run, model: Model, request: m.Request) -> Size:
    """At most one token per byte, except for a start whose tokens the provider has counted."""
    head = msgspec.json.encode([str(model), request.system, request.tools])
    sizes = [measure(message) for message in request.messages]
    lengths = [length for length, _ in sizes]
    size, images = len(head) + sum(lengths), sum(count for _, count in sizes)
    likely, most = (
        size // BYTES_PER_TOKEN + images * IMAGE_TOKENS // 4,
        size + images * IMAGE_TOKENS,
    )
    mark = [zlib.crc32(head), len(sizes), sum(lengths)]
    if counted := run.conversation.counted:
        checksum, count, length, tokens = counted
        if checksum == mark[0] and count <= len(sizes) and length == sum(lengths[:count]):
            new, new_images = sum(lengths[count:]), sum(each for _, each in sizes[count:])
            most = tokens + new + new_images * IMAGE_TOKENS
            likely = max(likely * 3 // 4, tokens + new // BYTES_PER_TOKEN)
    return Size(likely, most, mark)


def window_of(run: Run, model: Model) -> int:
    return min(model.context_window or DEFAULT_WINDOW, run.window or 10**9)


def cut_point(rows: Sequence[Message], keep_bytes: int, take_bytes: int, least: int = 1) -> int:
    """How many of the oldest rows to summarise. A call and its results stay or go together."""
    sizes = (size + images * IMAGE_TOKENS for size, images in (measure(r.neutral) for r in rows))
    taken = [0, *accumulate(sizes)]
    cuts = [index for index in range(least, len(rows)) if rows[index].role != "tool"]
    newest = taken[-1] - taken[cuts[-1] if cuts else 0]
    if rows and rows[-1].role != "user" and newest > 2 * keep_bytes:
        cuts.append(len(rows))  # Even the newest results are too long to keep.
    fitting = [cut for cut in cuts if taken[cut] <= take_bytes] or cuts[:1]
    enough = (cut for cut in fitting if taken[-1] - taken[cut] <= keep_bytes)
    return next(enough, fitting[-1] if fitting else 0)


def request(run: Run, model: Model, size: Size) -> tuple[m.Request, Message] | None:
    """A request for a summary, and the last message that it covers, if one is due and possible."""
    window = window_of(run, model)
    if run.task.mode != "agent" or size.likely <= window * _FULL:
        return None
    rows = sorted(run.transcript, key=lambda row: row.pk)
    open_states = (Message.State.ASKING, Message.State.WAITING, Message.State.STARTED)
    others = run.conversation.messages.filter(state__in=open_states, task__finished_at=None)
    room = window * BYTES_PER_TOKEN // 2
    # The task's own instruction is always shown, so summarising it alone would gain nothing.
    least = 2 if rows and rows[0].task_id == run.task.pk and rows[0].role == "user" else 1
    cut = cut_point(rows, int(window * _KEPT * BYTES_PER_TOKEN), room, least)
    if held := others.first():  # A task that waits must find its messages when it resumes.
        cut = min(cut, next((i for i, row in enumerate(rows) if row.task_id == held.task_id), cut))
    if cut < least:
        return None
    earlier = (
        f"[The summary so far]\n{run.conversation.summary}\n\n" if run.conversation.summary else ""
    )
    text = earlier + shorten("\n\n".join(_as_text(row.neutral) for row in rows[:cut]), room)
    system = template_for(run.context.bot, run.task.workspace_id, "summary")
    limit = min(_SUMMARY_TOKENS, window // 8)
    return m.Request(
        system=system, messages=[m.Message("user", [m.Text(text)])], max_output_tokens=limit
    ), rows[cut - 1]


def store(run: Run, summary: str, last: Message) -> None:
    """The summarised messages stay in the database. Only the model stops seeing them."""
    values = {"summary": summary, "summary_through": last.pk}
    prepared.update(Conversation, {"id": run.conversation.pk}, values)
    run.conversation.summary, run.conversation.summary_through = summary, last.pk
    kept = [row for row in run.transcript if row.pk > last.pk]
    run.log("context.summarised", messages=len(run.transcript) - len(kept), through=last.pk)
    run.transcript, run.conversation.counted = kept, []


def _as_text(message: m.Message) -> str:
    lines = []
    for part in message.parts:
        if isinstance(part, m.Text):
            lines.append(f"{message.role}: {part.text}")
        elif isinstance(part, m.ToolCall):
            lines.append(
                f"assistant called {part.name} {msgspec.json.encode(part.arguments).decode()}"
            )
        elif isinstance(part, m.ToolResult):
            lines.append(f"{part.name} returned: {part.text}")
        elif isinstance(part, m.Image):
            lines.append(f"{message.role} attached an image {part.name}")
    return "\n".join(lines)
