"""Pages stay bounded in a large workspace, and everything can still be reached."""

import pytest

from bots.chat import pages
from bots.history.models import Conversation
from bots.models import Bot
from monstrum.core import pagination


@pytest.fixture
def many(owner):
    return Bot.objects.bulk_create(
        Bot(workspace_id=owner.actor.workspace_id, name=f"Many {n:02}", slug=f"many-{n:02}")
        for n in range(70)
    )


def talk(owner, bots):
    mine = {"workspace_id": owner.actor.workspace_id, "user_id": owner.actor.user_id}
    Conversation.objects.bulk_create(
        Conversation(bot=bot, source="chat", title=f"About {bot}", **mine) for bot in bots
    )


def test_sidebar_prefers_bots_that_were_talked_to(owner, many):
    talk(owner, many[-1:])
    page = owner.client.get("/inbox/").text
    assert "About Many 69" in page and "All bots" in page and "Many 68" not in page
    assert page.count('class="sidebar-bot"') <= pages.SIDEBAR_BOTS + 1


def test_each_bot_has_a_card_on_one_page(owner, many):
    first, second = (owner.client.get("/bots/", {"page": n}).text for n in (1, 2))
    assert all((first + second).count(f'aria-label="Clone {bot}"') == 1 for bot in many)
    assert 'data-item="many-00"' in first and 'data-item="many-69"' not in first + second


def test_counting_stops_early_and_every_row_is_reached(owner, many, monkeypatch):
    talk(owner, many)
    monkeypatch.setattr(pagination, "COUNTED_AHEAD", 30)
    for asked, shown in [("x", "25 of more than 30"), (2, "50 of more than 55"), (99, "70 of 70")]:
        assert shown in owner.client.get("/chat/", {"page": asked}).text
    seen, address = [], "/api/v1/conversations/?page_size=10"
    while address:
        body = owner.api.get(address).json()
        seen, address = [*seen, *(row["id"] for row in body["results"])], body["next"]
    assert len(seen) == len(set(seen)) == 70


def test_large_manifest_is_loaded_on_request(owner, many):
    assert "slug: many-69" not in owner.client.get("/manifest/").text
    assert "slug: many-69" in owner.client.get("/manifest/?current").text
    posted = {"manifest": "bots: [{name: Fresh}]", "dry_run": ""}
    assert "bots: [{name: Fresh}]" in owner.client.post("/manifest/", posted).text
