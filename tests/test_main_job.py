"""A newcomer's first ten minutes: the real command, a real browser and a real sshd."""

import re
import signal

from playwright.sync_api import expect

from tests.support.browser import assert_accessible, shot
from tests.support.model import Held, call


def test_newcomer_gets_from_one_command_to_a_guarded_answer(
    fresh_installation, browse, model_server, sshd, tmp_path
):
    process = fresh_installation.up()
    link = re.search(r"http://\S+/setup/\S+", process.output())[0]
    page = browse(base_url=fresh_installation.url)

    def look(name):
        assert_accessible(page)
        shot(page, name)

    def next_step(title):
        page.locator(".sidebar-next", has_text=title).click()

    page.goto(link)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("a long passphrase")
    look("setup")
    page.get_by_role("button", name="Create account").click()
    expect(page.get_by_text("0 of 5 done")).to_be_visible()
    look("checklist")
    assert page.request.get(link).status == 404

    page.get_by_role("link", name="Continue").click()
    page.get_by_label("Name", exact=True).fill("local")
    page.get_by_label("Base URL").fill(model_server.url)
    look("provider")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("Connected. scripted answered.")).to_be_visible()
    look("providers")

    next_step("Create a bot")
    page.get_by_label("Name", exact=True).fill("Ops Inspector")
    page.get_by_label("Description").fill("Watches the web servers.")
    page.get_by_role("button", name="Create", exact=True).click()

    next_step("Add an SSH server")
    page.get_by_label("Name", exact=True).fill("web1")
    page.get_by_label("Host", exact=True).fill("127.0.0.1")
    page.get_by_label("Port", exact=True).fill(str(sshd.port))
    page.get_by_label("Username", exact=True).fill(sshd.username)
    page.get_by_label("Private key").fill(sshd.private_key)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text(sshd.fingerprint)).to_be_visible()
    look("host-key")
    page.get_by_role("button", name="Pin this key").click()
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("Connected to")).to_be_visible()
    assert sshd.private_key.splitlines()[1] not in page.content()

    next_step("Bind it to the bot")
    page.get_by_label("Allowed commands").fill("df *\nsudo *")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("sudo * would allow any command")).to_be_visible()
    look("binding")
    page.get_by_label("Allowed commands").fill("df *\ncat /var/log/*")
    page.get_by_role("button", name="Confirm").click()
    look("bindings")

    next_step("Ask it something")
    answer = Held("the root disk is **fine**.", first="I looked: ")
    model_server.script(call("ssh_execute", command="df -h /"), answer)
    page.get_by_label("Message", exact=True).fill("How full are the disks?")
    page.keyboard.press("Enter")
    expect(page.locator(".draft")).to_have_text("I looked: ")
    page.locator(".tool-call summary").click()
    expect(page.locator(".tool-call")).to_contain_text("Mounted on")
    answer.release.set()
    expect(page.locator(".prose strong")).to_have_text("fine")

    (precious := tmp_path / "precious").mkdir()
    model_server.script(
        call("ssh_execute", command=f"rm -rf {precious}"), "I am not allowed to do that."
    )
    page.get_by_label("Message", exact=True).fill("Run rm -rf on the old files.")
    page.keyboard.press("Enter")
    expect(page.get_by_text("I am not allowed to do that.")).to_be_visible()
    expect(page.get_by_text("No command rule allows `rm -rf")).to_be_visible()
    assert precious.exists()
    look("chat")

    page.get_by_role("link", name="Timeline").last.click()
    expect(page.locator('[data-action="tool.denied"]')).to_contain_text("No command rule allows")
    look("timeline")
    page.goto("/bots/ops-inspector/history/")
    look("history")
    page.get_by_role("link", name="How full are the disks?").last.click()
    expect(page.locator('[data-action="tool.allowed"]')).to_contain_text("df *")
    expect(page.locator('[data-action="tool.result"]')).to_contain_text("Mounted on")
    page.emulate_media(color_scheme="dark")
    page.goto("/bots/ops-inspector/settings/")
    look("settings-dark")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/bots/ops-inspector/")
    expect(page.get_by_text("I am not allowed to do that.")).to_be_visible()
    look("chat-phone")

    page.close()
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 0
    assert "Traceback" not in process.output()
