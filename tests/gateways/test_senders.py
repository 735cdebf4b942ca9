"""Who is served, with which tools, and who may decide what."""

from gateways import handling
from gateways.models import Inbound
from monstrum.inbox.services import notify
from monstrum.workspaces.access import actor_behind
from monstrum.workspaces.models import Membership
from tests.gateways.fakes.base import ADA, BOB, GROUP
from tests.gateways.scene import code_in, gateway, link, on, prompt, quiet, tasks
from tests.support.cast import apply, make_bot, person
from tests.support.model import Held, Status, call

API = "/api/v1/bots/ops/gateways/main"


def configure(**fields):
    make_bot(gateways=[{"name": "main", **fields}])


def test_an_administrator_approves_then_blocks_a_stranger(platform, owner):
    platform.say("hello", sender=7)
    code = code_in(platform.replies(1)[0])
    assert owner.api.get(f"{API}/people/U7/").json()["pairing_code"] == code
    assert owner.api.patch(f"{API}/people/U7/", {"status": "allowed"}).status_code == 200
    assert "approved" in platform.replies(2)[1]
    assert owner.api.post("/api/v1/chat-links/", {"code": code}).status_code == 400
    platform.say("hello again", sender=7)
    quiet()
    owner.api.patch(f"{API}/people/U7/", {"status": "blocked"})
    platform.say("and again", sender=7)
    (task,) = tasks()
    assert (task.user, task.requester, len(platform.sent)) == (None, "Someone (slack:U7)", 3)


def test_a_code_works_once_in_its_workspace_and_cannot_be_guessed(platform, teammate, outsider):
    platform.say("link")
    body = {"code": code_in(platform.replies(1)[0])}
    assert outsider.api.post("/api/v1/chat-links/", body).status_code == 400
    made = teammate.api.post("/api/v1/chat-links/", body).json()
    assert made["sender"] == "U1001"
    assert outsider.api.delete(f"/api/v1/chat-links/{made['id']}/").status_code == 404
    statuses = [teammate.api.post("/api/v1/chat-links/", body).status_code for _ in range(42)]
    assert set(statuses) == {400, 409}
    assert teammate.api.delete(f"/api/v1/chat-links/{made['id']}/").status_code == 204
    assert not gateway().people.exclude(user=None).exists()


def test_a_code_that_a_group_saw_links_nobody_and_a_private_one_stays_private(platform, teammate):
    platform.say("hello", sender=7, group=True, mention=True)
    seen = code_in(platform.replies(1)[0])
    assert teammate.api.post("/api/v1/chat-links/", {"code": seen}).status_code == 400
    platform.say("hello", sender=7)
    own = code_in(platform.replies(2)[1])
    platform.say("link", sender=7, group=True, mention=True)
    assert own != seen and own not in platform.replies(3)[2]
    assert teammate.api.post("/api/v1/chat-links/", {"code": own}).status_code == 201


def test_a_trusted_chat_serves_everyone_in_it_but_not_one_who_lost_access(platform, teammate):
    configure(chats=[{"id": platform.chat(GROUP), "trusted": True}])
    link(platform, BOB, teammate)
    Membership.objects.filter(user=teammate.user).delete()
    platform.say("in the group", sender=7, group=True, mention=True)
    platform.say("in private", sender=7)
    platform.say("me too", sender=BOB, group=True, mention=True)
    assert [(t.instruction, t.audience) for t in tasks()] == [("Someone: in the group", "members")]
    assert any("may not use this bot" in text for text in platform.replies(3))
    configure(secret={"app_token": "xapp-new"})  # Drops the link, which must not let them back in.
    platform.say("and now?", sender=BOB, group=True, mention=True)
    assert "pairing code" in platform.replies(4)[3] and len(tasks()) == 1


@on("slack-webhook", "feishu-socket")
def test_members_are_matched_by_verified_email_while_that_is_on(platform, teammate, outsider):
    Membership.objects.update(email_vouched=True)
    configure(match_email=True)
    platform.emails = {7: "TeamMate@example.org", 8: outsider.user.email}
    platform.say("mine", sender=7)
    platform.say("of another workspace", sender=8)
    quiet()
    configure(match_email=False)
    platform.say("no more", sender=7)
    assert [(task.instruction, task.user) for task in tasks()] == [("mine", teammate.user)]
    assert any("links you to the account teammate" in sent.text for sent in platform.sent)


def test_an_address_matches_only_while_someone_vouches_for_it(platform, owner, teammate):
    configure(match_email=True)
    platform.emails = {7: teammate.user.email}
    for vouched, text in [(False, "only typed"), (True, "vouched for"), (False, "withdrawn")]:
        changed = owner.api.patch("/api/v1/members/teammate/", {"email_vouched": vouched})
        assert changed.json()["email_vouched"] is vouched
        platform.say(text, sender=7)
        quiet()
    assert [(task.instruction, task.user) for task in tasks()] == [("vouched for", teammate.user)]
    assert "pairing code" in platform.sent[0].text


def test_an_address_from_another_slack_organisation_proves_nothing(platform, teammate):
    Membership.objects.update(email_vouched=True)
    configure(match_email=True)
    platform.emails, platform.team_of_people = {7: teammate.user.email}, "T2"
    platform.say("hi", sender=7)
    assert not tasks() and "pairing code" in platform.replies(1)[0]


@on("discord-socket")
def test_an_open_channel_lends_strangers_no_tools_history_or_errors(platform, model, tracker):
    configure(senders="anyone")
    make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    model.script(call("search", query="payroll"), "Found it.", *[Status(401, "key sk-1")] * 2)
    platform.say("search", group=True, mention=True)
    platform.say("stop", sender=7, group=True, mention=True)
    quiet()
    platform.say("repeat that", sender=7, group=True, mention=True)
    member, stranger = tasks()
    assert (member.status, stranger.audience) == ("completed", "everyone")
    assert not model.tools() and "payroll" not in prompt(model)
    assert platform.sent[-1].text == "Sorry, I could not answer that. Please try again later."
    platform.say("and me?", group=True, mention=True)
    assert tasks()[2].error in platform.sent[-1].text


def test_strangers_are_rate_limited_and_known_people_are_not(platform, monkeypatch):
    monkeypatch.setattr(handling, "STRANGER_RATE", 2)
    configure(senders="anyone")
    for _ in range(6):
        platform.say("spam", sender=7)
        platform.say("work")
    said = [task.instruction for task in tasks()]
    assert said.count("work") == 6 and said.count("spam") <= 4  # A window may end meanwhile.
    assert Inbound.objects.filter(note__contains="rate limit").count() == 6 - said.count("spam")


@on("telegram-polling")
def test_people_in_a_group_can_read_its_conversation_and_stop_only_their_own(
    platform, model, owner, teammate
):
    link(platform, ADA, owner)
    link(platform, BOB, teammate)
    configure(people=[{"id": "7"}])
    model.script("Hello.", held := Held("Never."))
    platform.say("hi", group=True, mention=True)
    platform.say("slow", sender=BOB, group=True, mention=True)
    assert held.reached.wait(30)
    platform.say("/stop", sender=7, group=True)
    assert "not working on anything of yours" in platform.replies(2)[1]
    platform.say("stop", group=True, mention=True)
    assert platform.replies(3)[2] == "Stopped by owner."
    assert len(teammate.api.get("/api/v1/tasks/").json()["results"]) == 2


def test_a_request_from_anywhere_is_decided_in_the_chosen_chat_only(platform, gated, model, owner):
    configure(chats=[{"id": platform.chat(GROUP), "approvals": True}])
    link(platform, ADA, owner)
    model.script(call("create_issue", project="OPS", title="a\u202eb"), "Not filed.")
    task = owner.ask(gateway().bot)
    assert "a\\u202eb" in platform.replies(1)[0]
    command = platform.sent[0].buttons["Deny"].lstrip("/")
    platform.say(command)
    assert platform.replies(2)[1] == "No such request waits in this chat."
    platform.say("deny", group=True, mention=True)
    assert "denied by owner" in platform.replies(3)[2]
    quiet()
    task.refresh_from_db()
    assert task.output == "Not filed." and not gated.calls and len(platform.sent) == 3


def test_a_delegates_request_reaches_the_chat_but_its_answer_does_not(
    platform, tracker, model, owner
):
    binding = {"resource": "tracker", "operations": ["create_issue"], "approval": "always"}
    make_bot("Clerk", bindings=[binding])
    apply({"resources": [{"name": "clerk", "type": "bot", "config": {"bot": "clerk"}}]})
    make_bot(bindings=[{"resource": "clerk", "scope": {"delegate": "all"}}])
    link(platform, BOB, owner)
    model.script(call("bot_delegate", instruction="file"), call("create_issue"), "Inner.", "Outer.")
    platform.say("file it")
    assert "Clerk asks to run" in platform.replies(1)[0]
    platform.press(platform.sent[0], "Approve", BOB)
    assert platform.replies(3)[2] == "Outer." and len(tracker.calls) == 1


def test_a_stranger_sees_no_arguments_and_a_newer_message_ends_the_wait(platform, gated, model):
    configure(senders="anyone")
    model.script(call("create_issue", title="internal"), "Next.", "Yes.")
    platform.say("file it", sender=7)
    assert platform.replies(1) == [
        "A person has to approve the next step. I will go on once they have."
    ]
    platform.say("never mind", sender=7)
    platform.say("approve", sender=7)
    assert [task.status for task in tasks()] == ["cancelled", "completed", "completed"]
    assert platform.replies(3)[1:] == ["Next.", "Yes."] and not gated.calls


def test_budget_warnings_go_to_the_chosen_chats_of_their_bot(platform):
    configure(chats=[{"id": "C1", "budget_warnings": True}, {"id": "C2"}])
    workspace, other = gateway().workspace_id, make_bot("Other")
    notify(workspace, "budget", "Of another bot", bot_id=other.pk)
    notify(workspace, "schedule", "No budget")
    notify(workspace, "budget", "Of the workspace")
    make_bot(monthly_budget_usd="0.000001")
    platform.say("hi")
    quiet()
    warned = [sent.text for sent in platform.sent if sent.chat == "C1"]
    assert len(warned) == 2 and "Of the workspace" in warned[0] and "Ops" in warned[1]
    (refusal,) = [sent for sent in platform.sent if sent.chat != "C1"]
    assert refusal.chat == platform.chat(ADA) and "budget" in refusal.text


def test_matching_by_email_needs_the_right_to_manage_members(platform):
    manager = person("manager", "bots.manage")
    for each in (manager, person("clerk", "bots.manage", "members.manage")):
        assert each.api.patch(f"{API}/", {"match_email": True}).status_code == 403
    configure(match_email=True)
    assert manager.api.patch(f"{API}/", {"secret": {"signing_secret": "mine"}}).status_code == 403
    assert manager.api.patch(f"{API}/", {"enabled": False}).status_code == 200


def test_a_linked_member_has_no_more_rights_than_whoever_set_the_secrets(
    platform, gated, model, owner, teammate
):
    page = "/bots/ops/channels/main/"
    assert "cannot use these permissions" not in owner.client.get(page).text
    manager = person("manager", "bots.manage")
    assert manager.api.patch(f"{API}/", {"secret": {"app_token": "xapp-mine"}}).status_code == 200
    assert "lacked them: " in owner.client.get(page).text
    link(platform, ADA, owner)
    link(platform, BOB, teammate)
    model.script(call("create_issue", project="OPS", title="a"), "Hello.")
    platform.say("file it")
    platform.replies(1)
    platform.press(platform.sent[0], "Approve", ADA)
    assert "decide this in the console" in platform.replies(2)[1]
    platform.say("hi", sender=BOB)
    first, second = tasks()
    assert (first.status, second.status, gated.calls) == ("waiting", "completed", [])
    later = [actor_behind(t.user_id, t.workspace_id, "bot", t.origin) for t in (first, second)]
    assert [each.permissions for each in later] == [{"bots.view", "bots.manage"}, {"bots.view"}]
    assert not later[0].is_superuser


def test_the_limit_is_lifted_only_by_replacing_every_secret(platform, owner):
    def withheld(who, **data):
        return who.api.patch(f"{API}/", data).json()["withheld"]

    def fresh(mark):
        return {name: value + mark for name, value in gateway().open_secret().items()}

    manager = person("manager", "bots.manage")
    approver = person("approver", "bots.manage", "approvals.decide")
    assert withheld(manager, senders="anyone") == []
    assert "approvals.decide" in withheld(manager, secret=fresh("a"))
    for each in (owner, approver):
        assert "approvals.decide" in withheld(each, secret={"signing_secret": each.user.username})
    left = withheld(approver, secret=fresh("b"))
    assert "approvals.decide" not in left and "members.manage" in left
    assert withheld(owner, secret=fresh("c")) == []
    assert withheld(manager, config={"api_url": f"{platform.url}/other"}, secret=fresh(""))
