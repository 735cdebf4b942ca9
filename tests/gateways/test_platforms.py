"""What is particular to one platform."""

import json
import logging
import time

from django.db import transaction

from bots.registries import destinations
from gateways import connections
from monstrum.core import loop
from tests.gateways.fakes.base import BOB, ME, Said
from tests.gateways.fakes.telegram import TOKEN
from tests.gateways.scene import gateway, on, quiet, tasks
from tests.support.cast import make_bot
from tests.support.helpers import eventually


@on("slack-webhook")
def test_slack_answers_its_challenge_and_a_retry_whose_original_never_came(platform):
    challenge = platform.encode({"type": "url_verification", "challenge": "abc"})
    assert platform.post(*platform.signed(challenge)) == (200, '{"challenge":"abc"}')
    body, headers = platform.signed(platform.encode(platform.event(Said("hi", 1))))
    for number in "12":
        assert platform.post(body, {**headers, "X-Slack-Retry-Num": number})[0] == 200
    assert len(tasks()) == 1 and platform.replies(1) == ["Done."]


@on("slack-webhook")
def test_slacks_two_events_for_a_mention_give_one_reply_in_its_thread(platform):
    text = f"<@U{ME}> ping <http://web1.example|web1.example> &amp; <https://e.org|this>"
    mention = {**platform.event(Said("", 5, group=True, mention=True))["event"], "text": text}
    edit = {"type": "message", "subtype": "message_changed", "channel": "D1", "ts": "6.1"}
    for event in ({**mention, "type": "message"}, mention, edit):
        platform.deliver(platform.wrapped(event))
    (task,) = tasks()
    assert task.instruction == "Ada: ping web1.example & this (https://e.org)"
    assert [sent.thread for sent in platform.sent] == ["5.000100"]


@on("slack-webhook")
def test_in_a_slack_thread_only_the_person_being_answered_needs_no_mention(platform):
    platform.say("first", group=True, thread=5, mention=True)
    quiet()
    platform.say("thanks, Ada", group=True, thread=5, sender=BOB)
    aside = platform.event(Said("", 6, group=True, thread=5))
    aside["event"]["text"] = "<@U1002> look"
    platform.deliver(aside)
    platform.say("go on", group=True, thread=5)
    assert [task.instruction for task in tasks()] == ["Ada: first", "Ada: go on"]


@on("slack-webhook")
def test_slacks_token_is_not_sent_to_a_file_elsewhere(platform, fake):
    other = fake("slack-webhook")
    other.files["1"] = b"would be read"
    event = platform.event(Said("", 1, file=("notes.txt", b"")))
    event["event"]["files"][0]["url_private"] = f"{other.url}/files/1"
    platform.deliver(event)
    assert not tasks() and "could not fetch notes.txt" in platform.replies(1)[0]


@on("slack-socket")
def test_slack_reconnects_when_told_to(platform):
    loop.call(platform.socket().send_json({"type": "disconnect", "reason": "refresh_requested"}))
    eventually(lambda: platform.connections == 2)
    platform.webhook_url = gateway().webhook_url
    assert platform.post(*platform.signed(b"{}"))[0] == 404


@on("telegram-webhook")
def test_telegram_entities_count_utf16_and_other_bots_commands_are_skipped(platform):
    for text, kind, offset, length in [
        ("😀 @mybot hi", "mention", 3, 6),
        ("@mybot2 hi", "mention", 0, 7),
        ("/help@otherbot", "bot_command", 0, 14),
        ("/roll", "bot_command", 0, 5),
        ("/deploy@MYBOT web", "bot_command", 0, 13),
    ]:
        update = platform.event(Said(text, next(platform.numbers), group=True))
        update["message"]["entities"] = [{"type": kind, "offset": offset, "length": length}]
        platform.deliver(update)
    assert [task.instruction for task in tasks()] == ["Ada: 😀 hi", "/deploy web"]
    assert platform.replies(2) == ["Done."] * 2 and platform.hook["url"] == platform.webhook_url


@on("telegram-polling")
def test_a_forwarded_message_is_outside_text_and_no_command(platform):
    update = platform.event(Said("/new", 1))
    update["message"]["forward_origin"] = {"type": "hidden_user"}
    platform.deliver(update)
    assert [task.tainted for task in tasks()] == [True]


@on("telegram-polling")
def test_telegram_falls_back_to_plain_text_and_follows_an_upgraded_group(platform):
    platform.refuses_html = True
    with transaction.atomic():
        destinations["gateway"].send(
            gateway().workspace_id, "gateway:ops/main/-77", "**a** < b", key="k", tainted=False
        )
    assert platform.replies(1) == ["a < b"] and platform.sent[0].chat == "-10077"


@on("telegram-polling")
def test_what_telegram_kept_for_a_disabled_gateway_is_not_replayed(platform):
    make_bot(gateways=[{"name": "main", "enabled": False}])
    eventually(lambda: not gateway().connection.is_held)
    missed = platform.event(Said("while disabled", 1))
    missed["message"]["date"] = int(time.time()) - 5
    platform.updates.append(missed)
    make_bot(gateways=[{"name": "main", "enabled": True}])
    platform.say("after")
    assert [task.instruction for task in tasks()] == ["after"]


@on("telegram-polling")
def test_telegrams_token_stays_out_of_errors_and_logs(platform, caplog):
    caplog.set_level(logging.INFO, "gateways")
    platform.say("hi")
    quiet()
    platform.app.close()
    error = eventually(lambda: connections.state_of(gateway())[1])
    assert "127.0.0.1" in error and TOKEN.partition(":")[2] not in error + caplog.text


@on("discord-socket")
def test_discord_resumes_and_gets_what_it_missed(platform):
    platform.say("before")
    platform.acks_beats, platform.live = False, None  # The connection is dead, but not closed.
    loop.call(platform.dispatch(platform.event(Said("missed", 1))))
    assert platform.replies(2) == ["Done."] * 2
    assert platform.identifies == 1 and platform.resumes


@on("discord-socket")
def test_discord_identifies_again_but_spares_the_days_last_sessions(platform):
    platform.say("before")
    platform.log = []
    platform.drop()
    eventually(lambda: platform.identifies == 2 and platform.heard)
    platform.remaining = 3
    platform.drop(4009)
    eventually(lambda: "sessions" in connections.state_of(gateway())[1])
    assert platform.identifies == 2


@on("feishu-webhook")
def test_feishu_answers_an_unsigned_challenge_only_with_its_token(platform):
    challenge = {"type": "url_verification", "challenge": "abc", "token": "verifies"}
    assert platform.post(platform.encode(challenge), {}) == (200, '{"challenge":"abc"}')
    assert platform.post(platform.encode({**challenge, "token": "other"}), {})[0] == 401
    assert platform.post(json.dumps(challenge).encode(), {})[0] == 401


@on("feishu-socket")
def test_feishu_reads_rich_text_and_renews_a_token_that_was_refused(platform):
    platform.say("first")
    quiet()
    platform.token = ""
    event = platform.event(Said("", 1, group=True, mention=True))
    link = {"tag": "a", "text": "this", "href": "https://e.org"}
    rows = [[{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " see "}, link]]
    event["event"]["message"] |= {"message_type": "post", "content": json.dumps({"content": rows})}
    platform.deliver(event)
    assert tasks()[1].instruction == "Ada: see this (https://e.org)"
    assert platform.replies(2) == ["Done."] * 2


@on("webhook-webhook")
def test_a_webhook_without_a_conversation_is_a_task_of_its_own(platform):
    body = '\ufeff{"text": "a\\u0000b \\ud800", "extra": 1}'.encode()
    status, answer = platform.post(*platform.signed(body, event_id="evt_1"))
    (task,) = tasks()
    assert (status, json.loads(answer)) == (200, {"conversation": "evt_1"})
    assert (task.instruction, task.conversation.kind) == ("a\ufffdb \ufffd", "task")
    assert platform.sent[0].raw == {
        "type": "reply",
        "text": "Done.",
        "conversation": "evt_1",
        "reply_to": "evt_1",
        "task": str(task.pk),
    }
    platform.say("Done.", bot=True, reply_to=platform.sent[0])  # Our own reply, sent back.
    too_long = b'{"text": "%s"}' % (b"x" * 200_001)
    assert platform.post(*platform.signed(too_long, event_id="evt_2"))[0] == 413
    assert len(tasks()) == 1
