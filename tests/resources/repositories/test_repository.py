import os

import pytest
from django.conf import settings
from playwright.sync_api import expect

from bots.history.models import Conversation
from bots.runtime import conversations
from monstrum.core import loop
from resources.models import Credential
from resources.repositories import checkouts
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot, person
from tests.support.helpers import program
from tests.support.model import call


def coder(read_only=False, **scope):
    return make_bot(
        read_only=read_only, bindings=[{"resource": "code", "scope": scope, "approval": "never"}]
    )


@pytest.fixture
def use(owner, model, origin):
    """Runs the calls one after another in one conversation, and returns their results."""

    def run(bot, *calls):
        run.conversation = run.conversation or conversations.start(
            actor=owner.actor, bot=bot, source="chat"
        )
        model.script(*calls)
        owner.ask(bot, conversation=run.conversation)
        return model.results()[-len(calls) :]

    run.conversation = None
    return run


def bash(command):
    program("bwrap")
    return call("Bash", command=command)


def changes(who, conversation):
    return who.api.get(f"/api/v1/conversations/{conversation.pk}/changes/").json()["results"]


def test_read_glob_and_grep_give_files_and_lines_within_the_rules(use):
    assert use(
        coder(paths=["src/**", "docs/**"]),
        call("Grep", pattern=r"retr(y|ies)\b", ignore_case=True),
        call("Glob", pattern="**/*.{py,txt}"),
        call("Glob", pattern="*.md", path="docs"),
        call("Read", path="./src/client.py", offset=3, limit=1),
    ) == [
        "docs/guide.md:1:Retries are in the client.\nsrc/client.py:3:def retry():",
        "src/client.py",
        "docs/guide.md",
        "3\tdef retry():\n[4 lines in all. Go on with offset 4.]",
    ]


def test_rules_hold_after_links_are_resolved(use, owner, origin):
    results = use(
        coder(write_paths=["docs/**"]),
        *(
            call("Read", path=path)
            for path in ("../outside.txt", "/etc/passwd", "docs/out/outside.txt")
        ),
        *(
            call("Write", path=path, content="x")
            for path in (
                "README.md",
                "docs/../src/a",
                "docs/code/a",
                "docs/out/a",
                "docs/.git/config",
            )
        ),
        call("Grep", pattern="retry", path="docs/out"),
        call("Glob", pattern="*", path="docs/out"),
    )
    assert all(result.startswith("Denied") for result in results), results
    assert changes(owner, use.conversation) == []


def test_edits_are_private_keep_line_endings_and_can_be_pushed(use, owner, teammate, model, origin):
    bot = coder()
    use(
        bot,
        call("Edit", path="docs/guide.md", old_string="client.\nSee", new_string="client.\nLook"),
        call("Write", path="new/a.md", content="New\n"),
    )
    model.script(call("Glob", pattern="new/*"))
    owner.ask(bot)
    assert model.results() == ["Nothing matches."]

    (change,) = changes(owner, use.conversation)
    url = f"/api/v1/conversations/{use.conversation.pk}/changes/code/push/"
    assert teammate.api.post(url, {"branch": "x", "message": "m"}).status_code == 404
    assert "exists" in str(owner.api.post(url, {"branch": "main", "message": "m"}).json())
    assert (
        owner.api.post(url, {"branch": "fix", "message": "m", "digest": "other"}).status_code == 409
    )
    assert (
        owner.api.post(
            url, {"branch": "fix", "message": "Fix", "digest": change["digest"]}
        ).status_code
        == 200
    )
    assert (
        origin.git("diff", "--stat", "main", "fix").splitlines()[-1].strip()
        == "2 files changed, 2 insertions(+), 1 deletion(-)"
    )


def test_bash_sees_only_the_checkout(use, model, origin, owner):
    port = model.url.split(":")[2].partition("/")[0]
    listing, environment, *refused = use(
        coder(),
        bash("ls; git log --format=%s"),
        bash("env; cat /proc/*/environ"),
        bash(f"ls {settings.DATA_DIR}"),
        bash("cat docs/out/outside.txt"),
        bash(f"echo > /dev/tcp/127.0.0.1/{port}"),
        bash("echo x >> .git/config || mv .git other"),
        bash("touch /usr/x || touch /x"),
    )
    assert listing.split() == ["README.md", "docs", "secrets", "src", "Change"]
    assert "MONSTRUM" not in environment
    assert all("[exit status" in result for result in refused), refused


def test_mounts_enforce_the_path_rules(use, owner):
    results = use(
        coder(paths=["src/**", "docs/**", "README.md"], write_paths=["docs/**", "secrets/**"]),
        bash("ls -A"),
        bash("echo x > docs/new.md && rm docs/guide.md"),
        bash(
            "echo x > src/a || echo x > docs/code/a || echo x > README.md || echo x > a || ln src/client.py docs/hard"
        ),
    )
    assert results[0].split() == ["README.md", "docs", "src"]
    assert "[exit status" in results[2]
    touched = [
        line
        for line in changes(owner, use.conversation)[0]["patch"].splitlines()
        if line.startswith("diff")
    ]
    assert touched == [
        "diff --git a/docs/guide.md b/docs/guide.md",
        "diff --git a/docs/new.md b/docs/new.md",
    ]


def test_what_a_command_plants_is_never_run_or_followed_outside(use, owner, origin, tmp_path):
    plant = (
        f"git init -q sub && cd sub && git config core.fsmonitor 'touch {tmp_path}/ran' && touch a"
    )
    (tmp_path / "client.py").write_text("retry outside\n")
    results = use(
        coder(),
        bash(plant),
        bash(f"rm -r src; ln -s {tmp_path} src"),
        call("Grep", pattern="outside"),
    )
    assert results[2] == "Nothing matches."
    assert "retry outside" not in changes(owner, use.conversation)[0]["patch"]
    assert not (tmp_path / "ran").exists()


def test_read_only_mode_removes_the_writers_and_mounts_read_only(use, model, owner):
    results = use(coder(read_only=True), call("code__Write", path="a", content=""), bash("touch a"))
    assert model.tools() == ["code__Read", "code__Glob", "code__Grep", "code__Bash", "Agent"]
    assert results[0].startswith("Denied")
    assert "Read-only file system" in results[1]


def test_bash_is_not_offered_where_mounts_cannot_express_the_rules(owner, model, origin):
    owner.ask(coder(write_paths=["**/*.md"]))
    assert "code__Bash" not in model.tools()
    assert b"Bash is not offered" in owner.client.get("/bots/ops/resources/").content


def test_file_urls_are_for_superusers(origin):
    resource = {"name": "other", "type": "repository", "config": {"url": origin.folder.as_uri()}}
    assert (
        person("manager", "resources.manage").api.post("/api/v1/resources/", resource).status_code
        == 403
    )


def test_repository_over_ssh_is_fetched_with_its_key_and_a_pinned_host(owner, origin, sshd):
    config = {
        "url": f"ssh://{sshd.username}@127.0.0.1:{sshd.port}{origin.folder}",
        "host_key": sshd.host_key,
    }
    credentials = [{"name": "key", "secret": {"private_key": sshd.private_key}}]
    apply(
        {
            "resources": [
                {"name": "far", "type": "repository", "config": config, "credentials": credentials}
            ]
        }
    )
    assert (
        origin.git("rev-parse", "--short", "HEAD").strip()
        in owner.api.post("/api/v1/resources/far/test/").json()["detail"]
    )


def test_idle_checkouts_are_removed_unless_they_hold_changes(use, owner, model):
    bot = coder()
    use(bot, call("Write", path="a", content="x"))
    model.script(call("Read", path="README.md"))
    unchanged = owner.ask(bot).conversation_id
    folders = [
        next((settings.DATA_DIR / "checkouts" / str(key)).glob("*/tree")).parent
        for key in (use.conversation.pk, unchanged)
    ]
    for folder in folders:
        os.utime(folder, (0, folder.stat().st_mtime - 2 * 24 * 3600))
    loop.call(checkouts.clean_up())
    assert [folder.exists() for folder in folders] == [True, False]
    Conversation.objects.all().delete()
    loop.call(checkouts.clean_up())
    assert not folders[0].exists()


def test_edit_shows_as_a_diff_in_the_chat_and_can_be_downloaded(owner, model, origin, browse):
    coder()
    model.script(call("Edit", path="src/client.py", old_string="pass", new_string="time.sleep(1)"))
    page = browse(owner)
    page.goto("/bots/ops/")
    page.get_by_label("Message", exact=True).fill("Make retry wait a second")
    page.keyboard.press("Enter")
    expect(page.locator(".hl-gi", has_text="time.sleep(1)")).to_be_visible()
    shot(page, "chat-diff")
    page.goto(page.get_by_role("link", name="Review, download or push").get_attribute("href"))
    assert_accessible(page)
    shot(page, "changes")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download patch").click()
    origin.git("apply", "--check", str(download.value.path()))
    page.get_by_role("button", name="Push").click()
    expect(page.get_by_text("Pushed")).to_be_visible()


def test_read_only_mode_holds_for_bash_in_the_middle_of_a_run(use):
    def after_the_switch(body):
        coder(read_only=True)
        return bash("touch x")

    program("bwrap")
    assert "Read-only file system" in use(coder(), after_the_switch)[0]


def test_nothing_that_a_command_leaves_stops_the_clean_up(use, monkeypatch):
    monkeypatch.setattr(checkouts, "INSPECT_SECONDS", 1)
    leave = "mkfifo .gitignore && mkdir -p $(printf 'd/%.0s' {1..1500}) && chmod 0 d && echo made"
    assert use(coder(), bash(leave))[0].strip() == "made"
    folder = next((settings.DATA_DIR / "checkouts" / str(use.conversation.pk)).glob("*/git")).parent
    for days, kept in ((2, True), (31, False)):
        os.utime(folder, (0, folder.stat().st_mtime - days * 24 * 3600))
        loop.call(checkouts.clean_up())
        assert folder.exists() == kept


def test_a_push_names_a_credential_that_cannot_be_read(use, owner):
    use(coder(), call("Write", path="a", content="x"))
    credentials = [{"name": "key", "secret": {"token": "a-token"}}]
    apply({"resources": [{"name": "code", "credentials": credentials}]})
    Credential.objects.update(secret="x:y:z")
    url = f"/api/v1/conversations/{use.conversation.pk}/changes/code/push/"
    answer = owner.api.post(url, {"branch": "fix", "message": "Fix"})
    assert answer.status_code == 409 and "cannot be decrypted" in str(answer.json())
