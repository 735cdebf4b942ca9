from bots.runtime import conversations
from tests.support.cast import make_bot


def test_direct_call_passes_the_guardian_and_asks_no_model(owner, model, tracker):
    bot = make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    allowed = owner.ask(bot, call=("tracker__search", {"query": "a"}))
    denied = owner.ask(bot, call=("tracker__create_issue", {}))
    assert (allowed.status, allowed.output) == ("completed", "found a")
    assert (denied.status, denied.error[:7]) == ("failed", "Denied:")
    assert model.requests == []


def test_bare_task_has_no_tools_and_only_its_own_instructions(owner, model, tracker):
    bot = make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    conversation = conversations.start(
        actor=owner.actor, bot=bot, source="api", kind="task", instructions="Count."
    )
    assert owner.ask(bot, bare=True, conversation=conversation).output == "Done."
    assert (model.system(), model.tools()) == ("Count.", [])
