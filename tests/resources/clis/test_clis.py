"""Real CLIs in the real sandbox, against the scripted model. CI installs only Qwen Code."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from bots.history.models import Approval
from bots.runtime import approvals, conversations, tasks
from monstrum.providers.adapters import adapters
from resources.clis import profiles
from resources.clis.profiles import PROFILES
from resources.models import Resource
from resources.repositories.checkouts import Checkout
from tests.providers import vendors
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, entries, make_bot, settled
from tests.support.helpers import program
from tests.support.model import Held, call

KEY = "sk-the-real-key"
PROBE = (
    "cat /proc/[0-9]*/environ | tr -d '\\000'; echo nets=$(grep -c : /proc/net/dev); touch src/x"
)


@pytest.fixture
def coder(model, origin, monkeypatch):
    def make(kind="qwen-code", *, installed=True, binding=None, **fields):
        if installed:
            program("bwrap")
            if not PROFILES[kind].program():
                pytest.skip(f"{kind} is not installed")
        if PROFILES[kind].upstream in ("anthropic", "openai"):  # The scripted model speaks neither.
            monkeypatch.setitem(adapters._items, kind, adapters["openai-compatible"])
        provider = {**model.provider, "name": "cli", "kind": kind, "api_key": "${KEY}"}
        apply({"providers": [provider]}, KEY=KEY)
        binding = {"resource": "code", "approval": "never", **(binding or {})}
        return make_bot(provider="cli", bindings=[binding], timeout_seconds=300, **fields)

    return make


def native(kind, operation, **given):
    """A call of the CLI's own tool, with whichever of these arguments its schema has."""

    def answer(body):
        tool = next(
            each["function"]
            for each in body["tools"]
            if PROFILES[kind].tools.get(each["function"]["name"]) == operation
        )
        known = tool["parameters"]["properties"]
        return call(tool["name"], **{name: given[name] for name in given if name in known})

    return answer


def shell(command, kind="qwen-code"):
    return native(kind, "Bash", command=command, description="Run", is_background=False)


def on_file(kind, operation, path, **more):
    return native(kind, operation, file_path=f"/work/{path}", filePath=f"/work/{path}", **more)


def tree(task):
    return Checkout.of(task.conversation_id, Resource.objects.get(name="code").pk).tree


def processes_with(word):
    found = []
    for each in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [each] * (word.encode() in each.read_bytes())
    return found


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("kind", PROFILES)
def test_a_cli_works_in_the_sandbox_under_the_grants(kind, coder, owner, model, origin):
    (origin.folder / ".env").write_text("FROM_THE_REPOSITORY=1\n")
    origin.commit()
    bot = coder(kind, binding={"scope": {"write_paths": ["docs/**"]}}, task_budget_usd=5)
    steps = [shell(PROBE, kind), shell("echo hi > docs/shell.md", kind)]
    if "Read" in PROFILES[kind].tools.values():
        change = {"old_string": "one", "oldString": "one", "new_string": "two", "newString": "two"}
        steps += [
            on_file(kind, "Read", "src/client.py"),
            on_file(kind, "Write", "docs/new.md", content="one\n"),
            on_file(kind, "Edit", "docs/new.md", instruction="Count on.", **change),
        ]
    refused = [call("code__Write", path="src/x", content=""), call("web_fetch", url="x")]
    model.script(*steps, refused, "All done.")
    task = owner.ask(bot, "Look around.")

    assert (task.status, task.output) == ("completed", "All done."), task.error
    results = entries(task, "tool.result")
    assert [each["details"].get("run_by") for each in results] == [PROFILES[kind].label] * len(
        steps
    )
    probe = results[0]["text"]
    assert "nets=1" in probe and "Read-only file system" in probe
    assert KEY not in probe and "FROM_THE_REPOSITORY" not in probe
    assert (tree(task) / "docs/shell.md").read_text() == "hi\n"
    if len(steps) > 2:
        assert "def retry" in results[2]["text"]
        assert (tree(task) / "docs/new.md").read_text() == "two\n"
    assert len(entries(task, "tool.denied")) == 2 and not (tree(task) / "src/x").exists()
    assert len(model.system()) > 3000  # The CLI's own prompt.
    assert {*model.keys} == {f"Bearer {KEY}"}
    assert {each["model"] for each in model.requests} == {"scripted"}
    assert task.cost == 120_000 * len(model.requests) == 120_000 * (len(steps) + 2)


def test_a_held_call_goes_on_after_approval_and_cancel_leaves_no_process(coder, owner, model):
    bot = coder(binding={"approval": "when_tainted"})
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    marker = f"600.{os.getpid()}"
    model.script(shell("echo hi > held.md"), shell(f"setsid sleep {marker} & sleep {marker}"))
    task = owner.ask(bot, "Write it.", conversation=chat)
    assert task.status == "waiting" and not (tree(task) / "held.md").exists()

    held = Approval.objects.get()
    assert held.arguments == {"command": "echo hi > held.md"}
    approvals.decide(actor=owner.actor, approval=held, approve=True, for_conversation=True)
    until(lambda: len(processes_with(f"sleep\0{marker}")) == 2)
    assert (tree(task) / "held.md").exists()
    earlier = [m["tool_calls"][0] for m in model.requests[-1]["messages"] if "tool_calls" in m]
    assert earlier[0]["function"]["name"] == "run_shell_command"
    tasks.cancel(actor=owner.actor, task=task)
    until(lambda: not processes_with(marker))


def test_a_read_only_bot_is_shown_only_what_is_granted(coder, owner, model):
    bot = coder(read_only=True, binding={"operations": ["Read", "Grep", "Write"]})
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.script(
        call("write_file", file_path="/work/x", content="x"),
        call("run_shell_command", command="touch x"),
        on_file("qwen-code", "Read", "docs/out/outside.txt"),
        call("read_file", file_path="/proc/self/environ"),
        call("grep_search", pattern="def retry"),
        call("todo_write", todos=[{"id": "1", "content": "Search", "status": "completed"}]),
    )
    task = owner.ask(bot, conversation=chat)
    assert {*model.tools()} - {"Agent"} == {"read_file", "grep_search", "todo_write"}
    assert task.plan == [{"text": "Search", "status": "done"}]
    *denied, found, _ = model.results()
    assert [text[:7] for text in denied] == ["Denied:"] * 4
    assert "client.py" in found and not (tree(task) / "x").exists()

    assert owner.ask(bot, "And then?", conversation=chat).output == "Done."
    assert found in model.results()


def test_a_cli_without_tool_selection_needs_bash(coder, owner, model):
    bot = coder("codex", installed=False, binding={"operations": ["Read"]})
    assert not profiles.selects_tools(bot) and profiles.selects_tools(make_bot("Plain"))
    task = owner.ask(bot)
    assert task.error.startswith("Tools selection for this provider is not supported")
    assert not model.requests


def test_a_missing_cli_is_named_and_bare_tasks_need_none(coder, owner, model, monkeypatch):
    monkeypatch.setattr(profiles.Profile, "program", lambda self: None)
    bot = coder(installed=False)
    assert "npm install -g @qwen-code/qwen-code" in owner.ask(bot).error
    assert settled(owner.submit(bot, bare=True)).output == "Done."


def test_narrowing_a_grant_in_a_run_changes_the_mounts(coder, owner, model):
    def narrow(body):
        make_bot(bindings=[{"resource": "code", "approval": "never", "scope": only_docs}])
        return shell("touch src/first")(body)

    only_docs = {"write_paths": ["docs/**"]}
    bot = coder()
    model.script(narrow, shell("touch src/second"))
    task = owner.ask(bot)
    results = entries(task, "tool.result")
    assert [each["details"].get("run_by") for each in results] == [None, "Qwen Code"]
    assert all("Read-only file system" in each["text"] for each in results)


@pytest.mark.parametrize(
    ("kind", "stand_in", "tool"),
    [
        ("claude-code", vendors.Anthropic, "Bash"),
        ("codex", vendors.Responses, "shell_command"),
        ("gemini-cli", vendors.Gemini, "run_shell_command"),
    ],
)
def test_a_cli_works_with_its_vendors_protocol(kind, stand_in, tool, origin, owner):
    if not PROFILES[kind].program():
        pytest.skip(f"{kind} is not installed")
    vendor = stand_in()
    provider = {"name": "cli", "kind": kind, "base_url": vendor.url, "api_key": "${KEY}"}
    apply({"providers": [{**provider, "models": [{"name": vendor.model}]}]}, KEY=vendors.KEY)
    bot = make_bot(bindings=[{"resource": "code", "approval": "never"}])
    vendor.script(vendors.Answer(calls=[(tool, '{"command": "cat README.md"}')], thought="Hm."))
    task = owner.ask(bot)
    vendor.app.close()
    assert (vendor.refused, task.error, task.output) == ([], "", "Done.")
    [result] = entries(task, "tool.result")
    assert "# App" in result["text"] and result["details"]["run_by"] == PROFILES[kind].label


def test_a_timeout_leaves_no_process(coder, owner, model):
    def slow(body):
        apply({"resources": [{"name": "code", "timeout_seconds": 3}]})
        return shell(f"setsid sleep {marker} & sleep {marker}")(body)

    marker = f"601.{os.getpid()}"
    model.script(slow, model_waits := Held("Done."))
    task = owner.submit(coder())
    assert model_waits.reached.wait(180)
    assert "timed out" in model.results()[0]
    until(lambda: not processes_with(marker))
    model_waits.release.set()
    assert settled(task).status == "completed"


def test_the_page_says_which_are_installed(owner, browse, monkeypatch):
    found = {"qwen": (Path("node_modules"), Path("qwen"))}
    monkeypatch.setattr(profiles.Profile, "program", lambda self: found.get(self.command[0]))
    page = browse(owner)
    page.goto(reverse("providers"))
    expect(page.get_by_role("row", name="Codex")).to_contain_text("npm install -g")
    shot(page, "coding-clis")
    assert_accessible(page)
    page.get_by_role("link", name="Add Qwen Code").click()
    expect(page.get_by_label("Kind")).to_have_value("qwen-code")


def test_read_only_mode_mounts_the_checkout_read_only(coder, owner, model):
    model.script(shell("touch x"))
    [result] = entries(owner.ask(coder(read_only=True)), "tool.result")
    assert result["details"]["run_by"] and "Read-only file system" in result["text"]


def test_without_a_repository_it_has_none_of_its_tools(coder, owner, model):
    coder()
    model.script(call("run_shell_command", command="id"))
    assert owner.ask(make_bot(bindings=[])).output == "Done."
    assert model.tools() == ["todo_write"] and model.results()[0].startswith("Denied")


def test_an_explorer_needs_no_bash_and_its_cli_runs_nothing(coder, owner, model):
    explore = call("Agent", subagent="explorer", prompt="Look.")
    model.script(explore, call("code__Read", path="README.md"), "An app.")
    task = owner.ask(coder("codex"))
    until(lambda: settled(task).finished_at)
    [result] = entries(task.children.get(), "tool.result")
    assert "# App" in result["text"] and "run_by" not in result["details"]
    assert "An app." in model.results()[0]


def test_a_delegate_scope_holds_in_a_task_with_no_parent(coder, owner, model):
    """As in the run of a schedule that a delegated task made."""
    bot = coder()
    apply({"resources": [{"name": "ops", "type": "bot", "config": {"bot": "ops"}}]})
    scope = {"delegate": [{"resource": "code", "scope": {"paths": ["docs/**"]}}]}
    lead = make_bot("Lead", bindings=[{"resource": "ops", "scope": scope}])
    link = {"bot": lead.pk, "name": "Lead", "binding": lead.bindings.get().pk, "callee": bot.pk}
    model.script(shell("cat docs/guide.md secrets/plan.txt"))
    owner.ask(bot, origin={"delegation": [link]})
    assert "Retries are" in model.results()[0] and "secret plan" not in model.results()[0]


def test_read_only_mode_holds_in_the_middle_of_a_run(coder, owner, model):
    def after_the_switch(body):
        make_bot(read_only=True)
        return shell("touch x")(body)

    model.script(after_the_switch)
    task = owner.ask(coder(binding={"operations": ["Read", "Bash"]}))
    assert "Read-only file system" in model.results()[0] and not (tree(task) / "x").exists()
