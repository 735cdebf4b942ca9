import re

from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from resources.models import Binding, Resource
from tests.resources.oauth_server import ProtectedServer
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot
from tests.support.model import call


def look(page, name):
    assert_accessible(page)
    shot(page, name)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.locator("main").get_by_role("link", name=name, exact=True).first.click()


def test_permissions_are_edited_replayed_and_tightened(owner, browse, model, web1, tracker):
    commands = ["echo *", "pwd", "df *"]
    bot = make_bot(bindings=[{"resource": "web1", "scope": {"commands": commands}}])
    model.script([call("ssh_execute", command=each) for each in ("echo hi", "pwd", "uname -a")])
    task = owner.ask(bot)
    page = browse(owner)

    page.goto("/bots/ops/resources/new/?resource=tracker")
    page.get_by_label("create_issue", exact=True).check()
    page.get_by_label("Argument", exact=True).select_option(label="create_issue: project")
    page.get_by_label("Value").fill("OPS, INFRA")
    press(page, "Add a row")
    page.get_by_label("Argument", exact=True).last.select_option(label="create_issue: title")
    page.get_by_label("Rule", exact=True).last.select_option("maxLength")
    page.get_by_label("Value").last.fill("eighty")
    press(page, "Confirm")
    expect(page.get_by_text("Enter a number.")).to_be_visible()
    look(page, "argument-rules")
    page.get_by_label("Value").last.fill("80")
    press(page, "Confirm")
    expect(page.get_by_text("is one of")).to_be_visible()
    assert Binding.objects.last().scope["arguments"]["create_issue"] == {
        "project": {"enum": ["OPS", "INFRA"]},
        "title": {"type": "string", "maxLength": 80},
    }

    follow(page, "Edit Permissions")
    page.get_by_label("Allowed commands").fill("echo *\ndf *")
    press(page, "Confirm")
    expect(page.locator("#replayed")).to_contain_text("1 of 3 past calls")
    assert Binding.objects.first().scope["commands"] == commands
    look(page, "replay")
    press(page, "Confirm")

    follow(page, "Create a role")
    page.get_by_label("Name", exact=True).fill("observer")
    press(page, "Save")
    press(page, "Bind all MCP servers")
    page.locator("#confirm [value=yes]").click()
    expect(page.get_by_text("Bound with all reviewed tools: tracker.")).to_be_visible()
    look(page, "role")
    page.goto("/bots/ops/resources/")
    press(page, "Assign Role")
    look(page, "tab")
    follow(page, "Effective permissions")
    expect(page.get_by_role("link", name="Role observer")).to_be_visible()
    look(page, "effective")

    follow(page, "Try a call")
    page.get_by_label("command", exact=True).fill("df -h; reboot")
    press(page, "Decide on ssh_execute")
    expect(page.locator("#decision")).to_contain_text("No command rule allows `reboot`")
    look(page, "try")

    page.goto(f"/tasks/{task.pk}/")
    press(page, "Show the narrowest rule that allows this")
    expect(page.locator('.diff [data-sign="+"]')).to_have_text("+   uname -a")
    look(page, "narrowest")
    press(page, "Allow this from now on")
    expect(page.get_by_text("The rule is saved.")).to_be_visible()

    page.goto("/bots/ops/resources/tighten/")
    look(page, "tighten")
    press(page, "Apply the ticked changes")
    expect(page.get_by_text("Bindings changed: 2.")).to_be_visible()
    assert bot.bindings.get().scope["commands"] == ["echo hi"]


def test_resources_are_added_connected_and_delegated_to(owner, browse, model, web1, tracker):
    make_bot("Lead")
    make_bot(
        "DBA", bindings=[{"resource": "web1"}, {"resource": "tracker", "operations": ["search"]}]
    )
    page = browse(owner)

    page.goto("/resources/+new/bot/")
    page.get_by_label("Name", exact=True).fill("dba")
    page.get_by_label("Bot", exact=True).select_option("dba")
    press(page, "Save")
    page.goto("/bots/lead/resources/new/?resource=dba")
    press(page, "Confirm")
    expect(page.get_by_text("Choose what the bot may use.")).to_be_visible()
    page.get_by_label("the bot may use").select_option("listed")
    page.get_by_role("checkbox", name="web1").check()
    page.get_by_label("Allowed commands").fill("uptime")
    look(page, "delegate-scope")
    press(page, "Confirm")
    follow(page, "Edit Permissions")
    press(page, "Confirm")
    expect(page.get_by_text("It may use its own tools on: web1.")).to_be_visible()
    scope = {"delegate": [{"resource": "web1", "scope": {"commands": ["uptime"]}}]}
    assert Binding.objects.last().scope == scope

    names = ("lead", "writer", "pager")
    apply(
        {
            "bots": [{"name": "Writer"}, {"name": "Pager"}],
            "resources": [{"name": n, "type": "bot", "config": {"bot": n}} for n in names],
        }
    )
    make_bot("DBA", bindings=[{"resource": name} for name in names])
    follow(page, "Call graph")
    expect(page.locator(".call-graph .cycle")).to_have_count(2)
    expect(page.locator(".call-graph [aria-current] text")).to_have_text("Lead")
    look(page, "call-graph")

    notes = ProtectedServer()
    page.goto("/resources/+new/mcp/")
    page.get_by_label("Name", exact=True).fill("notes")
    page.get_by_label("URL", exact=True).fill(notes.url)
    page.get_by_label("Sign in with OAuth").check()
    press(page, "Save")
    press(page, "Connect")
    expect(page.get_by_text("whoami", exact=True)).to_be_visible()
    look(page, "oauth")
    notes.close()

    tracker.server.remove_tool("wait")
    tracker.server.tool(name="wait", description="<b>Wait</b> longer.")(lambda seconds: "")
    page.goto("/resources/tracker/")
    press(page, "Rediscover")
    expect(page.locator(".diff")).to_contain_text("+<b>Wait</b> longer.")
    look(page, "review")
    page.get_by_label("Accept wait").check()
    press(page, "Save tools")
    expect(page.locator(".diff")).to_have_count(0)

    page.goto("/resources/web1/")
    page.get_by_label("Address").fill("localhost")
    page.get_by_label("Called").fill("web2")
    press(page, "Save")
    expect(page.get_by_text("has changed, so enter the credential again")).to_be_visible()
    page.get_by_label("Private key").fill(web1.private_key)
    press(page, "Save")
    expect(page.get_by_role("button", name="Pin this key")).to_be_visible()
    look(page, "fleet")
    press(page, "Pin this key")
    press(page, "Test connection")
    expect(page.locator("#tested")).to_contain_text(re.compile("Connected to .* and 1 more"))
    assert Resource.objects.get(name="web1").config["more_hosts"][0]["host_key"] == web1.host_key
    page.goto("/resources/")
    look(page, "resources")


def test_pages_take_no_more_queries_for_more_rows(owner, model, sshd):
    def grow(numbers):
        names = [f"n{number}" for number in numbers]
        held = [{"resource": name + suffix} for name in names for suffix in ("", "-bot")]
        apply(
            {
                "bots": [
                    *({"name": name, "bindings": [{"resource": "n0"}]} for name in names),
                    {"name": "Ops", "bindings": held, "roles": names},
                ],
                "resources": [
                    *map(sshd.resource, names),
                    *({"name": f"{n}-bot", "type": "bot", "config": {"bot": n}} for n in names),
                ],
                "roles": [{"name": name, "bindings": held} for name in names],
            }
        )

    def count(url):
        owner.client.get(url)
        with CaptureQueriesContext(connection) as queries:
            assert owner.client.get(url).status_code == 200
        return len(queries)

    tab = "/bots/ops/resources/"
    urls = [
        "/resources/",
        "/resources/n0/",
        "/bot-roles/",
        "/bot-roles/n0/",
        "/call-graph/",
        tab,
        tab + "effective/",
    ]
    grow(range(1))
    few = [*map(count, urls)]
    grow(range(4))
    assert [*map(count, urls)] == few
