from playwright.sync_api import expect

from tests.support.browser import assert_accessible, shot
from tests.support.cast import make_bot
from tests.support.helpers import eventually
from tests.workflows.scenes import make_workflow, node, value
from workflows.models import Run, Workflow


class Editor:
    def __init__(self, page):
        self.page, self.panel = page, page.locator("#panel")

    def node(self, id):
        return self.page.locator(f'[data-id="{id}"] .node-body')

    def port(self, id, name):
        return self.page.get_by_role("button", name=f"Connect {name} of {id}", exact=True)

    def field(self, label):
        return self.panel.get_by_label(label, exact=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def add(self, label, id):
        self.press(f"Add {label}")
        self.field("Id").fill(id)
        self.field("Id").blur()


def look(page, name):
    assert_accessible(page)
    shot(page, name)


def test_workflow_is_drawn_started_by_a_command_approved_and_finished(owner, bot, model, browse):
    page = browse(owner, viewport={"width": 1440, "height": 900})
    editor = Editor(page)
    page.goto("/workflows/")
    page.get_by_role("link", name="New Workflow").click()
    page.get_by_label("Name", exact=True).fill("deploy")
    editor.press("Create")

    editor.add("Condition", "known")
    editor.field("Insert a variable into Condition").select_option("input.text")
    page.keyboard.type(' == "web"')
    editor.add("Parallel", "checks")
    for id in ("disks", "errors"):
        editor.node("checks").click()
        editor.add("Bot", id)
        editor.field("Bot").select_option("ops")
        editor.field("Instruction").fill(f"Check {id} of ")
        editor.field("Insert a variable into Instruction").select_option("input.text")
    editor.add("Join", "checked")
    editor.port("disks", "next").drag_to(editor.node("checked"))
    editor.add("Approval", "confirm")
    editor.field("Question").fill("Deploy? Disks: {{ nodes.disks.output }}")
    editor.add("Transform", "done")
    editor.field("One value").fill("Deployed {{ input.text }}.")

    palette = page.get_by_role("button", name="Add Transform")
    palette.drag_to(page.locator("#canvas"), target_position={"x": 120, "y": 200})
    editor.port("known", "false").press("Enter")
    editor.node("transform").press("Enter")
    editor.press("Tidy up")
    editor.press("Activate")
    expect(page.locator("#problems")).to_contain_text("transform · value")
    look(page, "editor-fault")
    editor.field("One value").fill("Unknown service.")
    editor.press("Activate")
    expect(page.locator(".page-header .pill")).to_have_text("Active")
    editor.node("disks").click()
    look(page, "editor")

    page.goto("/bots/ops/workflows/")
    page.get_by_label("Mode of deploy").select_option("command")
    editor.press("Save")
    expect(page.get_by_text("Enter the command's name")).to_be_visible()
    page.get_by_label("Command of deploy").fill("deploy")
    look(page, "bindings")
    editor.press("Save")
    expect(page.get_by_text("The bindings are saved.")).to_be_visible()

    model.default = "All healthy."
    chat = browse(owner)
    chat.goto("/bots/ops/")
    chat.get_by_label("Message", exact=True).fill("/deploy web")
    chat.keyboard.press("Enter")
    page.goto(eventually(Run.objects.first).get_absolute_url())
    expect(page.locator('[data-id="confirm"]')).to_have_attribute("data-state", "waiting")
    expect(page.locator('[data-id="transform"]')).to_have_attribute("data-state", "skipped")
    editor.node("disks").click()
    expect(editor.panel).to_contain_text("Check disks of web")
    look(page, "run-waiting")
    editor.press("Approve")
    expect(page.locator("#run-status")).to_have_text("Completed")
    expect(chat.get_by_text("Deployed web.").last).to_be_visible()
    assert len(model.requests) == 2
    page.goto("/workflows/deploy/")
    look(page, "workflow")


def test_editor_undoes_moves_renames_and_warns_before_leaving(owner, model, tracker, browse):
    make_bot(bindings=[{"resource": "tracker", "operations": ["wait"]}])
    make_workflow(
        node("loop", "for_each", items="input.hosts"),
        value("a", "{{ item }}", "loop.each"),
        value("b", "{{ nodes.a.output }}", "a"),
        value("oops", "x", "loop.error"),
    )
    page = browse(owner, color_scheme="dark")
    editor = Editor(page)
    page.goto("/workflows/flow/edit/")
    editor.node("a").press("Delete")
    expect(page.locator(".edge")).to_have_count(1)
    page.keyboard.press("Control+z")
    expect(page.locator("#state")).to_have_text("Saved")
    editor.press("Redo")
    expect(editor.node("a")).to_have_count(0)
    editor.press("Undo")

    before = editor.node("b").bounding_box()
    editor.node("b").press("ArrowDown")
    page.locator("#canvas").press("ArrowLeft")
    after = editor.node("b").bounding_box()
    assert (round(after["x"] - before["x"]), round(after["y"] - before["y"])) == (40, 20)
    editor.press("Zoom out")
    assert editor.node("b").bounding_box()["width"] < before["width"]

    editor.node("a").click()
    editor.field("Id").fill("first")
    editor.field("Id").blur()
    editor.add("Tool call", "pause")
    editor.field("Bot").select_option("ops")
    editor.field("Tool").select_option("tracker__wait")
    editor.field("Value of seconds").fill("2")
    editor.press("Fit to view")
    look(page, "editor-dark")
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    page.keyboard.press("Control+s")
    expect(page.locator("#state")).to_have_text("Saved")
    saved = {each["id"]: each for each in Workflow.objects.get().nodes}
    assert (saved["b"]["after"], saved["b"]["value"]) == (["first"], "{{ nodes.first.output }}")
    assert saved["pause"]["arguments"] == {"seconds": 2}
