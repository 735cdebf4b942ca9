from playwright.sync_api import expect

from bots.models import Bot
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export, make_bot


def sources(person):
    return {
        row["key"]: row["source"]
        for row in person.api.get("/api/v1/bots/ops/prompts/").json()["results"]
    }


def test_bot_wins_over_workspace_over_system_and_braces_are_text(owner, model, bot):
    owner.api.post("/api/v1/prompts/", {"task": "Workspace {0} {{ x }}", "group": "Group"})
    owner.api.post("/api/v1/bots/ops/prompts/", {"task": "Own {bot.name} {% y %} %s"})
    assert [sources(owner)[key] for key in ("task", "group", "summary")] == [
        "bot",
        "workspace",
        "system",
    ]
    owner.ask(bot)
    assert model.system().startswith("Own {bot.name} {% y %} %s")
    assert (
        owner.api.get("/api/v1/bots/ops/prompts/preview/?kind=task").json()["text"]
        == model.system()
    )
    assert apply(export()).changes == []
    owner.api.post("/api/v1/bots/ops/prompts/", {"task": ""})
    owner.ask(bot)
    assert model.system().startswith("Workspace {0} {{ x }}")
    assert Bot.objects.get().version == 3


def test_templates_stay_in_their_workspace_and_need_a_manager(owner, teammate, outsider, bot):
    outsider.api.post("/api/v1/prompts/", {"task": "Elsewhere"})
    assert set(sources(owner).values()) == {"system"}
    assert teammate.api.post("/api/v1/bots/ops/prompts/", {"task": "x"}).status_code == 403


def test_clone_has_the_templates_and_skills(owner):
    apply({"skills": [{"name": "triage", "description": "Sort."}]})
    make_bot(prompts={"summary": "Short."}, skills=["triage"])
    clone = owner.api.post("/api/v1/bots/ops/clone/").json()
    assert (clone["prompts"], clone["skills"]) == ({"summary": "Short."}, ["triage"])


def test_pages(owner, bot, browse):
    page = browse(owner)
    page.goto("/skills/")
    text = b"---\nname: triage\ndescription: Sort incidents by impact.\n---\nAsk who is affected."
    page.get_by_label("A SKILL.md or a zip").set_input_files(
        {"name": "SKILL.md", "mimeType": "text/markdown", "buffer": text}
    )
    page.get_by_role("button", name="Upload").click()
    page.goto("/bots/ops/settings/")
    page.get_by_label("triage").check()
    page.get_by_role("button", name="Save skills").click()
    page.get_by_role("link", name="Prompts", exact=True).click()
    page.get_by_text("Default Session Prompt").click()
    page.get_by_label("Default Session Prompt").fill("Be brief.")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Bot Custom")).to_be_visible()
    expect(page.locator("pre")).to_contain_text("Be brief.")
    expect(page.locator("pre")).to_contain_text("Ask who is affected.")
    assert_accessible(page)
    shot(page, "prompts")
    page.get_by_role("button", name="Reset to Workspace Default").click()
    expect(page.get_by_text("Bot Custom")).to_have_count(0)
    for path in ("skills", "skills/triage", "prompts", "budgets", "inbox", "manifest"):
        page.goto(f"/{path}/")
        assert_accessible(page)
        shot(page, path.replace("/", "-"))
