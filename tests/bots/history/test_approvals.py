import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from bots.history.models import Approval
from tests.support.cast import make_bot, person, settled
from tests.support.model import call


@pytest.fixture
def hold(model, tracker):
    """Has someone ask for a call that needs approval, and returns the request."""
    bot = make_bot(
        bindings=[{"resource": "tracker", "operations": ["search"], "approval": "always"}]
    )

    def held(who, query="disks"):
        model.script(call("search", query=query))
        return who.ask(bot, "a private question").approvals.get()

    return held


def test_approving_by_api_runs_the_call_once(owner, hold, tracker):
    approval = hold(owner)
    (listed,) = owner.api.get("/api/v1/approvals/?status=pending").json()["results"]
    assert (listed["task"], listed["arguments"]) == (str(approval.task_id), {"query": "disks"})
    assert listed["reason"] and listed["tool"].endswith("search") and not tracker.calls
    url = f"/api/v1/approvals/{approval.pk}/"
    assert owner.api.post(url + "approve/").json()["status"] == "approved"
    assert [owner.api.post(url + verb).status_code for verb in ("approve/", "deny/")] == [409, 409]
    assert settled(approval.task).status == "completed"
    assert len(tracker.calls) == 1
    assert owner.api.get("/api/v1/approvals/?status=pending").json()["results"] == []


def test_denying_on_the_page_tells_the_bot_why(owner, hold, model, tracker):
    approval = hold(owner)
    sent = {"decision": "deny", "note": "Not today.", "next": "//example.org/"}
    assert owner.client.post(f"/approvals/{approval.pk}/decide/", sent).url == "/approvals/"
    settled(approval.task)
    assert "Not today." in model.results()[0] and not tracker.calls
    assert "Denied by owner" in owner.client.get("/approvals/?show=decided").text


def test_only_an_approver_of_this_workspace_decides(teammate, outsider, hold):
    approval = hold(teammate)
    bystander = person("bystander", "bots.view")
    for who, status in ((teammate, 403), (bystander, 404), (outsider, 404)):
        assert who.api.post(f"/api/v1/approvals/{approval.pk}/approve/").status_code == status
        posted = who.client.post(f"/approvals/{approval.pk}/decide/", {"decision": "approve"})
        assert posted.status_code == status
    assert 'value="approve"' not in teammate.client.get(f"/approvals/{approval.pk}/").text
    assert Approval.objects.get().status == "pending"


def test_an_approver_sees_the_call_but_not_the_conversation(owner, hold):
    approval = hold(owner)
    page = person("approver", "bots.view", "approvals.decide").client.get("/approvals/").text
    assert "disks" in page and 'value="approve"' in page
    assert "a private question" not in page and f"/tasks/{approval.task_id}/" not in page


def test_nothing_in_the_arguments_can_hide(owner, hold):
    approval = hold(owner, "<b>a\u202eb\u200bc\U000e0041\r\u3164 查询")
    Approval.objects.update(arguments={**approval.arguments, "items": [["x", "y\u2066"]]})
    for url in ("/approvals/", f"/tasks/{approval.task_id}/"):
        card = owner.client.get(url).text.partition('class="card approval')[2].split("</section")[0]
        for spelled in ("U+202E", "U+200B", "U+E0041", "U+000D", "U+3164", "U+2066", "查询"):
            assert spelled in card
        assert "&lt;b&gt;" in card and "\u202e" not in card


def test_the_page_counts_requests_and_its_queries_do_not_grow(owner, hold):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            page = owner.client.get("/approvals/").text
        return len(captured), page

    hold(owner)
    queries()
    before, _ = queries()
    hold(owner), hold(owner)
    after, page = queries()
    assert after == before
    assert '<span>Approvals</span><span class="count">3</span>' in page
