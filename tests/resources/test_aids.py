import pytest

from bots.history.access import timeline
from bots.runtime import runner
from monstrum.audit.models import Entry
from monstrum.core import loop
from resources.models import Binding
from resources.scopes import argument_rows
from tests.support.cast import actions, apply, make_bot, person
from tests.support.model import call

BOT = "/api/v1/bots/ops/"


def shell(*commands, **more):
    return {"resource": "web1", "scope": {"commands": [*commands], **more.pop("scope", {})}, **more}


def run(command, **more):
    return call("web1__ssh_execute", command=command, **more)


def rule_url(task):
    entry = timeline(task).get(action="tool.denied")
    return f"/api/v1/tasks/{task.pk}/denials/{entry.pk}/rule/"


def test_try_gives_the_decision_and_the_rule_and_runs_nothing(
    owner, teammate, model, web1, tmp_path
):
    make_bot(bindings=[shell("touch *", "rm *", ask=["rm *"])])
    assert owner.token

    def tried(command, **more):
        data = {"tool": "ssh_execute", "arguments": {"command": command}, **more}
        answer = owner.api.post(BOT + "try/", data).json()
        return answer["verdict"], answer["reason"]

    logged = Entry.objects.count()
    assert tried(f"touch {tmp_path}/x") == ("allow", "Allowed by the binding to web1: touch *.")
    assert tried("rm x") == ("ask", "Commands like `rm *` need approval.")
    assert tried("touch x; id")[0] == tried("touch x", audience="everyone")[0] == "deny"
    assert ([*tmp_path.iterdir()], Entry.objects.count()) == ([], logged)
    assert teammate.api.post(BOT + "try/", {"tool": "x"}).status_code == 403


def test_replay_shows_what_would_change_and_saves_nothing(owner, model, web1):
    bot = make_bot(bindings=[shell("echo *", "pwd")])
    model.script([run("echo secret"), run("echo secret"), run("pwd"), run("id")])
    owner.ask(bot)
    change = {"bindings": [shell("pwd", "id")]}
    found = owner.api.post(BOT + "replay/", change).json()
    assert (found["calls"], found["changed"]) == (4, 3)
    assert [
        (d["arguments"], d["count"], d["before"], d["after"]) for d in found["differences"]
    ] == [
        ({"command": "echo secret"}, 2, "allow", "deny"),
        ({"command": "id"}, 1, "deny", "allow"),
    ]
    assert Binding.objects.get().scope == {"commands": ["echo *", "pwd"]}
    assert not Entry.objects.filter(action="binding.updated").exists()

    binder = person("binder", "bots.view", "resources.view", "resources.bind")
    hidden = binder.api.post(BOT + "replay/", change)
    assert hidden.json()["changed"] == 3
    assert "secret" not in hidden.content.decode()
    assert binder.api.get(BOT + "tighten/").status_code == 403


def test_replay_of_a_role_covers_the_bots_that_inherit_it(owner, model, web1):
    apply(
        {"roles": [{"name": "base", "bindings": [shell("pwd")]}, {"name": "ops", "parent": "base"}]}
    )
    model.script(run("pwd"))
    owner.ask(make_bot(roles=["ops"]))
    found = owner.api.post("/api/v1/bot-roles/base/replay/", {"bindings": []}).json()
    assert [(d["bot"], d["after"]) for d in found["differences"]] == [("Ops", "deny")]


def test_tighten_covers_what_was_used_and_nothing_else(owner, model, web1, tracker):
    apply({"resources": [web1.resource("spare")], "roles": [{"name": "idle"}]})
    every = {
        "resource": "tracker",
        "operations": ["search", "create_issue", "wait"],
        "approval": "never",
    }
    bot = make_bot(
        roles=["idle"], bindings=[shell("echo *", "tr *", "ls *"), every, {"resource": "spare"}]
    )
    issues = [call("create_issue", project="OPS", title=title) for title in "ab"]
    calls = [run("echo 'a *' | tr a b"), *issues]
    model.script([*calls, run("id")])
    owner.ask(bot)
    found = owner.api.get(BOT + "tighten/").json()
    commands, tools, unused = (each["after"] for each in found["proposals"])
    assert commands["scope"] == {"commands": ["echo 'a *'", "tr a b"], "hosts": ["web1"]}
    assert tools["operations"] == ["create_issue"]
    assert tools["scope"] == {"arguments": {"create_issue": {"project": {"enum": ["OPS"]}}}}
    assert (unused, found["unused_roles"]) == (None, ["idle"])

    chosen = {"proposals": [each["id"] for each in found["proposals"]]}
    assert [owner.api.post(BOT + "tighten/", chosen).status_code for _ in range(2)] == [200, 409]
    assert owner.api.get(BOT + "tighten/").json()["proposals"] == []
    model.script([*calls, run("echo 'a b'"), call("create_issue", project="HR")])
    done = actions(owner.ask(bot))
    assert (done.count("tool.allowed"), done.count("tool.denied")) == (3, 2)


def test_tighten_never_turns_an_approval_into_a_rule(owner, model, web1):
    model.script(run("pwd"))
    task = owner.ask(make_bot(bindings=[shell()]))
    owner.api.post(f"/api/v1/approvals/{task.approvals.get().pk}/approve/")
    loop.call(runner.wait(task, through_waiting=True))
    [proposal] = owner.api.get(BOT + "tighten/").json()["proposals"]
    assert proposal["after"]["scope"] == {"hosts": ["web1"]}


PINNED = {"arguments": {"create_issue": {"project": {"enum": ["OPS"]}}}}


@pytest.mark.parametrize(
    ("binding", "denied", "new", "expected"),
    [
        (
            shell("echo *"),
            run("echo x | tr x y"),
            False,
            {"scope": {"commands": ["echo *", "tr x y"]}},
        ),
        (None, run("pwd"), True, {"scope": {"commands": ["pwd"], "hosts": ["web1"]}}),
        (
            shell("echo *", "pwd", scope={"hosts": ["10.0.1.*"]}),
            run("pwd"),
            True,
            {"scope": {"commands": ["pwd"], "hosts": ["web1"]}},
        ),
        (
            {"resource": "tracker", "operations": ["wait"]},
            call("tracker__search", query="x"),
            False,
            {"operations": ["wait", "search"]},
        ),
        (
            {"resource": "tracker", "operations": ["create_issue"], "scope": PINNED},
            call("create_issue", project="HR"),
            False,
            {"scope": {"arguments": {"create_issue": {"project": {"enum": ["OPS", "HR"]}}}}},
        ),
    ],
)
def test_denial_offers_the_narrowest_rule(
    owner, model, web1, tracker, binding, denied, new, expected
):
    bot = make_bot(bindings=[binding] if binding else [])
    model.script(denied)
    url = rule_url(owner.ask(bot))
    offered = owner.api.get(url).json()
    assert (offered["before"] is None) is new
    assert expected.items() <= offered["after"].items()
    assert owner.api.post(url, {"id": "something else"}).status_code == 409
    assert owner.api.post(url, {"id": offered["id"]}).status_code == 200
    model.script(denied)
    assert "tool.allowed" in actions(owner.ask(bot))


@pytest.mark.parametrize(
    "denied", [run("ls $(id)"), run("bash"), run(["ls"]), run("ls", host="other"), call("bash")]
)
def test_no_rule_is_offered_for_what_none_could_vouch_for(owner, outsider, model, web1, denied):
    model.script(denied)
    url = rule_url(owner.ask(make_bot(bindings=[shell("pwd")])))
    assert owner.api.get(url).status_code == 409
    assert outsider.api.get(url).status_code == 404


@pytest.mark.parametrize(
    ("pin", "kind", "rows"),
    [
        ({"enum": ["OPS", "a, b", "7"]}, "string", [("enum", 'OPS, "a, b", 7')]),
        ({"enum": [1, 2]}, "integer", [("enum", "1, 2")]),
        ({"type": "string", "pattern": r"^docs/v1\."}, "string", [("prefix", "docs/v1.")]),
        ({"type": "string", "pattern": "^a+$"}, "string", [("pattern", "^a+$")]),
        (
            {"type": "number", "minimum": 0, "maximum": 2.5},
            "number",
            [("minimum", "0"), ("maximum", "2.5")],
        ),
        (False, "string", [("absent", "")]),
        ({"enum": [" a"]}, "string", [("schema", '{"enum": [" a"]}')]),
        ({"maxLength": 3, "not": {"const": "x"}}, "string", None),
    ],
)
def test_argument_rules_pass_through_the_form_unchanged(pin, kind, rows):
    editor = argument_rows.editor({"tool": {"x": {"type": kind}}}, {"tool": {"x": pin}})
    assert rows in (None, [(row["test"], row["value"]) for row in editor.initial])
    assert editor.read(editor.initial) == {"tool": {"x": pin}}
