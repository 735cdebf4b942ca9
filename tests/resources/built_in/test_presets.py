import pytest

from bots import system
from bots.history.models import Conversation
from bots.models import Bot
from monstrum.workspaces.models import UserRole
from resources.presets import pickers
from resources.presets.templates import templates
from tests.support.cast import apply, export, make_bot, person
from tests.support.model import call


def pick(who, bot, **ticks):
    """Post the pickers of these resources."""
    keys = {each.resource.name: each.key for each in pickers.pickers(who.actor, bot)}
    data = {keys[name]: value for name, value in ticks.items()}
    return who.client.post(f"/bots/{bot.slug}/tools/", {"shown": [*data], **data})


def granted(bot):
    return {each.resource.name: each.operations for each in bot.bindings.all()}


def test_pickers_keep_limits_and_an_empty_one_removes_the_grant(model, origin, tracker):
    manager = person("manager", "bots.manage", "resources.bind")
    bot = make_bot(bindings=[{"resource": "code", "scope": {"paths": ["docs/**"]}}])
    pick(manager, bot, code=["Read", "Nonsense"], platform=["read_plan"], tracker=["server"])
    assert granted(bot)["code"] == ["Read"] and granted(bot)["platform"] == ["read_plan"]
    assert "search" in granted(bot)["tracker"]
    assert bot.bindings.first().scope == {"paths": ["docs/**"]}
    assert pick(person("other", "bots.manage"), bot, code=["Bash"]).status_code == 403
    pick(manager, bot, code=[], platform=["Nonsense"])
    assert [*granted(bot)] == ["tracker"]


def test_read_only_mode_lists_what_can_still_change_something(model, origin, tracker, owner):
    ticked = {"resource": "tracker", "operations": ["create_issue"]}
    bot = make_bot(read_only=True, bindings=[{"resource": "code"}, ticked])
    assert pickers.still_changing(owner.actor, bot) == {"tracker": ["create_issue"]}
    assert "tracker: create_issue" in owner.client.get("/bots/ops/settings/").text


def test_every_template_makes_a_bot_with_its_tools(bot, origin, web1, owner, model):
    others = [
        {"name": "faq", "type": "knowledge"},
        {"name": "web", "type": "web"},
        {"name": "ops", "type": "bot", "config": {"bot": "ops"}},
    ]
    apply({"resources": others})
    names = {"repository": "code", "ssh": "web1", "web": "web", "knowledge": "faq", "bot": ["ops"]}
    unbinding = person("manager", "bots.manage")
    listed = owner.api.get("/api/v1/bot-templates/").data["results"]
    assert len(listed) == len(templates) == 8
    for each in listed:
        url = f"/api/v1/bot-templates/{each['key']}/bots/"
        data = {need["type"]: names[need["type"]] for need in each["needs"]}
        assert owner.client.get(f"/bot-templates/{each['key']}/").status_code == 200
        assert unbinding.api.post(url, data).status_code == 403
        assert owner.api.post(url, {}).status_code == 400
        made = owner.api.post(url, data)
        assert made.status_code == 201, made.data
        assert Bot.objects.get(slug=made.data["slug"]).bindings.count() >= len(data)
    assert not apply(export()).changes

    model.script([call("Write", path=path, content="x") for path in ("docs/a.md", "src/a.py")])
    owner.ask(Bot.objects.get(name="Docs Folder Writer"))
    assert [each.startswith("Denied") for each in model.results()] == [False, True]


@pytest.mark.usefixtures("origin")
def test_develop_session_lends_only_what_its_owner_could_bind(model, teammate, owner):
    system.install()
    url, data = "/api/v1/develop-sessions/", {"repository": "code"}
    assert teammate.api.post(url, data).status_code == 403
    developer = person("developer", "bots.view", "resources.bind")
    session = Conversation.objects.get(pk=developer.api.post(url, data).data["conversation"])
    model.script(call("Read", path="README.md"), call("Write", path="a", content="x"))
    assert developer.ask(session.bot, conversation=session).status == "completed"
    assert {"code__Write", "Agent"} <= {*model.tools()}

    UserRole.objects.filter(name="role of developer").update(permissions=["bots.view"])
    for who, conversation in ((developer, session), (owner, session), (owner, None)):
        who.ask(session.bot, conversation=conversation)
        assert model.tools() == []
