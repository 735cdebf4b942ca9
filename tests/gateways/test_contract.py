"""What every channel does, in each of its modes."""

import json

from django.db import transaction

from bots.registries import destinations
from gateways import connections
from gateways.models import Inbound, Outbound, Posted
from monstrum.core import loop, work
from monstrum.inbox.models import Notice
from tests.gateways.fakes.base import ADA, BOB, GROUP, Said
from tests.gateways.scene import (
    BY_WEBHOOK,
    CONNECTED,
    EVERY,
    PNG,
    WITH_PEOPLE,
    code_in,
    gateway,
    link,
    on,
    prompt,
    quiet,
    tasks,
)
from tests.support.cast import actions, make_bot
from tests.support.helpers import eventually
from tests.support.model import Held, call

API = "/api/v1/bots/ops/gateways/main"


@on(*EVERY)
def test_a_message_is_acknowledged_before_its_answer_and_answered_once(platform, model):
    model.script(held := Held("Fine."), "Still fine.")
    event = platform.say("how is a < b & c?")
    assert held.reached.wait(30)
    platform.deliver(event)
    platform.deliver(platform.unknown_event())
    platform.say("and now?")
    if platform.type != "webhook":
        eventually(lambda: platform.signs)
    held.release.set()
    assert platform.replies(2) == ["Fine.", "Still fine."]
    platform.deliver(event)

    first, second = tasks()
    assert (first.instruction, second.instruction) == ("how is a < b & c?", "and now?")
    assert first.conversation == second.conversation and "Fine." in prompt(model)
    assert (first.audience, first.tainted) == ("members", platform.type == "webhook")
    assert [sent.chat for sent in platform.sent] == [platform.chat(ADA)] * 2
    assert "delivery.completed" in actions(first)


@on(*EVERY)
def test_a_long_hostile_answer_arrives_whole_within_the_limits(platform, model):
    shout = '<!channel> @everyone <at user_id="all"></at> a_b a<b & *x https://example.org/a_b'
    code = "\n".join(f"line_{number:04} = 1" for number in range(300))
    model.script(f"{shout}\n\n{'😀' * 5000}\n\n```python\n{code}\n```")
    platform.say("go")
    quiet()
    whole = "\n".join(platform.replies(1))
    assert shout in whole and whole.count("😀") == 5000
    assert [line for line in whole.splitlines() if line.startswith("line_")] == code.splitlines()


@on(*EVERY)
def test_the_send_is_retried_and_a_lasting_failure_is_shown(platform, model, owner):
    platform.faults = [500, 429]
    platform.say("one")
    assert platform.replies(1) == ["Done."]
    assert (platform.send_calls, len(model.requests)) == (3, 1)

    platform.faults = [403]
    platform.say("two")
    quiet()
    (failed,) = owner.api.get(f"{API}/deliveries/?status=failed").json()["results"]
    assert "127.0.0.1 answered" in failed["error"] and failed["tries"] == 1
    assert Notice.objects.filter(kind="delivery", permission="bots.manage").count() == 1
    assert owner.api.post(f"{API}/deliveries/{failed['id']}/resend/").status_code == 200
    assert platform.replies(2) == ["Done."] * 2 and len(model.requests) == 2


@on(*EVERY)
def test_a_paused_bot_takes_nothing_and_replays_nothing(platform):
    make_bot(status="paused")
    missed = platform.say("while paused")
    make_bot(status="running")
    platform.deliver(missed)
    platform.say("after")
    assert [task.instruction for task in tasks()] == ["after"]
    assert platform.replies(1) == ["Done."]


@on(*EVERY)
def test_a_reply_to_a_report_has_it_as_context(platform, model):
    address = f"gateway:ops/main/{platform.chat(GROUP)}"
    for _ in range(2):
        with transaction.atomic():
            destinations["gateway"].send(
                gateway().workspace_id, address, "Disk is at 91%.", key="run-1", tainted=True
            )
    quiet()
    assert platform.replies(1) == ["Disk is at 91%."]
    assert destinations["gateway"].states(["run-1", "none"]) == {"run-1": ("delivered", "")}
    platform.say("which one?", group=True, reply_to=platform.sent[0])
    (task,) = tasks()
    assert "Disk is at 91%." in prompt(model) and task.conversation.tainted


@on(*EVERY)
def test_the_connection_test_says_what_is_wrong_and_no_secret(platform, owner):
    assert owner.api.post(f"{API}/test/").status_code == 200
    platform.revoked = True
    refusal = owner.api.post(f"{API}/test/")
    assert refusal.status_code == 409 and "127.0.0.1 answered" in refusal.json()["detail"]
    assert not any(secret in refusal.text for secret in platform.settings()["secret"].values())


@on(*BY_WEBHOOK)
def test_a_bad_request_is_refused_and_starts_nothing(platform):
    body, headers = platform.signed(platform.encode(platform.event(Said("hi", 1))))
    assert platform.post(body, {})[0] == 401
    assert platform.post(body, dict.fromkeys(headers, "1\xe9"))[0] == 401
    if platform.type != "telegram":  # Its token says nothing about body or time.
        assert platform.post(body + b" ", headers)[0] == 401
        assert platform.post(*platform.signed(body, age=9 * 3600))[0] == 401
        assert platform.post(*platform.signed(body, age=-9 * 3600))[0] == 401
    misshapen = {"type": "event_callback", "event": 1, "message": 1, "text": 1, "header": 1}
    for broken in (b"{", b"[]", b"[" * 5000, platform.encode(misshapen)):
        assert platform.post(*platform.signed(broken))[0] == 400
    assert platform.post(*platform.signed(b" " * 2_200_000))[0] == 413
    platform.webhook_url += "0"
    assert platform.post(body, headers)[0] == 404
    assert not Inbound.objects.exists()


@on(*WITH_PEOPLE)
def test_group_manners(platform, model):
    platform.say("lunch?", group=True)
    platform.say("beep", group=True, mention=True, bot=True)
    platform.say("beep", bot=True)
    platform.say("is web1 up?", group=True, mention=True)
    platform.replies(1)
    eventually(Posted.objects.exists)  # Its id is stored only once the platform has answered.
    reply = platform.sent[0]
    platform.say(
        "and web2?", group=True, sender=BOB, reply_to=reply, mention=platform.type == "slack"
    )
    platform.replies(2)
    platform.say("elsewhere", group=True, thread=42, mention=True)

    first, second, third = tasks()
    assert (first.instruction, second.instruction) == ("Ada: is web1 up?", "Bob: and web2?")
    assert first.conversation == second.conversation != third.conversation
    assert first.conversation.kind == "group" and first.requester != second.requester
    assert (platform.sent[2].thread or platform.sent[2].chat).startswith("42")
    assert gateway().chats.get(external_id=reply.chat).title == "#operations"


@on(*WITH_PEOPLE)
def test_images_and_text_files_reach_the_model(platform, model):
    platform.say("look", file=("graph.png", PNG))
    platform.say("read", file=("notes.txt", b"\xef\xbb\xbfdisk full\r\n"))
    assert all(task.tainted for task in tasks())
    assert "data:image/png;base64," in prompt(model) and "disk full" in prompt(model)
    platform.say("", file=("dump.bin", b"\xff\xfe\x00\x80"))
    platform.say("", file=("huge.txt", b"x" * 4_000_000))
    assert len(tasks()) == 2
    unreadable, huge = platform.replies(4)[2:]
    assert "dump.bin is neither" in unreadable and "huge.txt" in huge


@on(*WITH_PEOPLE)
def test_a_stranger_gets_one_code_and_is_served_once_linked(platform, model, teammate):
    platform.say("hello", sender=7)
    platform.say("hello?", sender=7)
    assert not tasks() and not model.requests
    (introduction,) = platform.replies(1)
    claimed = teammate.api.post("/api/v1/chat-links/", {"code": code_in(introduction).lower()})
    assert claimed.status_code == 201 and "linked" in platform.replies(2)[1]
    platform.say("hello again", sender=7)
    (task,) = tasks()
    assert (task.user, task.requester, task.audience) == (teammate.user, "teammate", "members")


@on(*WITH_PEOPLE)
def test_stop_and_new_do_not_wait_for_the_running_task(platform, model):
    slash = "" if platform.type in ("slack", "discord") else "/"
    model.script(held := Held("Never."))
    platform.say("slow")
    assert held.reached.wait(30)
    platform.say(f"{slash}help")
    assert "start a new conversation" in platform.replies(1)[0]
    platform.say(f"{slash}Stop")
    assert platform.replies(2)[1].startswith("Stopped by Ada")
    platform.say(f"{slash}new")
    platform.say("fresh")
    stopped, fresh = tasks()
    assert stopped.status == "cancelled" and stopped.conversation != fresh.conversation


@on(*WITH_PEOPLE)
def test_a_button_approves_only_for_someone_with_the_right(platform, gated, model, owner, teammate):
    link(platform, ADA, teammate)
    link(platform, BOB, owner)
    model.script(call("create_issue", project="OPS", title="Disk"), "Filed.")
    platform.say("file it", group=True, mention=True)
    assert '"title": "Disk"' in platform.replies(1)[0]
    request = platform.sent[0]
    platform.press(request, "Approve", ADA)
    assert "approvals.decide" in platform.replies(2)[1]
    platform.press(request, "Approve", 7)
    assert "pairing code" in platform.replies(3)[2] and not gated.calls
    platform.press(request, "Approve", BOB)
    outcome, answer = platform.replies(5)[3:]
    assert "approved by owner" in outcome and answer == "Filed."
    platform.press(request, "Deny", BOB)
    assert "already approved" in platform.replies(6)[5] and len(gated.calls) == 1


@on(*CONNECTED)
def test_a_dropped_connection_is_made_again(platform):
    platform.say("before")
    platform.drop()
    eventually(lambda: platform.connections == 2)
    platform.say("after")
    assert platform.replies(2) == ["Done."] * 2
    assert connections.state_of(gateway()) == ("connected", "")


@on(*CONNECTED)
def test_a_refused_secret_stops_the_retries_until_someone_acts(platform, owner):
    platform.say("before")
    quiet()
    platform.revoked = True
    platform.drop()
    eventually(lambda: connections.state_of(gateway())[0] == "failed")
    eventually(Notice.objects.filter(kind="gateway").exists)
    shown = owner.api.get(f"{API}/").json()
    assert shown["error"] and not any(
        secret in json.dumps(shown) for secret in platform.settings()["secret"].values()
    )
    platform.revoked = False
    assert owner.api.post(f"{API}/test/").status_code == 200
    eventually(lambda: connections.state_of(gateway())[0] == "connected")


@on("feishu-webhook", "discord-socket", "webhook-webhook")
def test_a_send_that_is_repeated_after_a_crash_shows_once(platform):
    platform.say("hi")
    quiet()
    Outbound.objects.update(status="pending", parts_sent=0)
    loop.call(work.sweep())
    quiet()
    assert (platform.send_calls, len(platform.sent)) == (2, 1)
