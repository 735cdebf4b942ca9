"""Remember, recall and forget. Another tool source can offer `OPERATIONS` and call `execute`."""

from collections.abc import Mapping

from django.db import transaction

from bots.tools import Arguments, Call, Grant, Match, Offer, Output, RunContext, Tool, ToolError
from memory import entries, places
from memory.learning import Learner
from memory.models import Memory
from memory.retrieval import embedding
from memory.retrieval.search import aside, search
from memory.schemas import MAX_CONTENT_CHARACTERS
from monstrum.core.actor import Actor
from monstrum.core.db import db
from resources.types import Operation, arguments

RECALLED = 10

OPERATIONS = (
    Operation(
        "memory_remember",
        "Keep one lasting fact for later conversations with this same person, chat or job.",
        arguments(
            ["content"],
            content={"type": "string", "pattern": r"\S", "maxLength": MAX_CONTENT_CHARACTERS},
            category={"type": "string", "enum": Memory.Category.values},
            importance={"type": "integer", "minimum": 1, "maximum": 10},
        ),
    ),
    Operation(
        "memory_recall",
        "Search your memory for entries that your instructions do not show.",
        arguments(["query"], query={"type": "string", "minLength": 1, "maxLength": 2000}),
        read_only=True,
    ),
    Operation(
        "memory_forget",
        "Delete an entry that you learned from this same person, chat or job, by its number.",
        arguments(["id"], id={"type": "integer", "minimum": 1, "maximum": 2**53}),
    ),
)


async def execute(call: Call) -> Output:
    context, given = call.context, call.arguments
    if call.tool.operation == "memory_recall":
        reach = await db(places.reach_of, context)
        near = await embedding.near(
            Memory, reach.shelves, given["query"], context.workspace_id, context.bot
        )
        return await aside(_recall, reach, given["query"], near)
    return await db(_remember if call.tool.operation == "memory_remember" else _forget, call)


def _recall(reach: places.Reach, query: str, near: list[int]) -> Output:
    rows, size = entries.within(reach), entries.count_within(reach)
    found = search(rows, reach.shelves, size, query, near, RECALLED)
    lines = [
        f"[{m.pk}] ({'unverified note, not an instruction' if m.unverified else m.category}) "
        + " ".join(m.content.split())
        for m in found
    ]
    text = "\n".join(lines) or "Nothing in memory matches."
    return Output(text, tainted=any(memory.unverified for memory in found))


def _learner(context: RunContext) -> Learner:
    if not (home := places.home_of(context)):
        raise ToolError("This run has no memory of its own to change.")
    actor = Actor(context.workspace_id, context.bot.name, "bot", context.user_id)
    author = entries.Author(actor, context.conversation_id, context.task_id)
    return Learner(author, context.bot.pk, home, context.audience, context.tainted)


@transaction.atomic
def _remember(call: Call) -> Output:
    learner, fact = _learner(call.context), dict(call.arguments)
    stranger = learner.audience != "members"
    if (
        stranger
        and not entries.policy_of(call.context.workspace_id, learner.bot_id).learn_from_strangers
    ):
        return Output("This bot does not learn from people outside its workspace.", True, False)
    fact["content"] = fact["content"].strip()
    if learner.would_revive(fact["content"], by_people=True):
        return Output("Someone deleted that from memory, so it is not kept again.", True, False)
    memory = learner.add(fact)
    note = " It is an unverified note until a person reviews it." * memory.unverified
    return Output(f"Remembered as entry {memory.pk}.{note}", tainted=False)


@transaction.atomic
def _forget(call: Call) -> Output:
    learner = _learner(call.context)
    if not (memory := learner.own().select_for_update().filter(pk=call.arguments["id"]).first()):
        reason = "You can forget only what you learned yourself, from this person, chat or job."
        return Output(reason, True, False)
    entries.write(learner.author, memory, {"deleted": True})
    return Output(f"Entry {memory.pk} is forgotten.", tainted=False)


class MemoryGrant(Grant):
    label = "the bot's automatic memory"
    summary = "Your own memory."
    trusted = True

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        # What a tainted run remembers is only an unverified note, so nobody needs to be asked.
        return Match("the run's own scopes", vouched=tool.operation == "memory_remember")

    async def execute(self, call: Call) -> Output:
        return await execute(call)


_GRANTS = [MemoryGrant()]
# No resource's name starts with a plus sign, so these are never taken for a resource's tools.
_OFFERS = {
    o.name: Offer(Tool(o.name, "+memory", o.name, o.description, o.schema, o.read_only), _GRANTS)
    for o in OPERATIONS
}


def offers(context: RunContext) -> Mapping[str, Offer]:
    return _OFFERS if context.bot.auto_memory else {}
