"""Crashes, takeovers and order."""

import json
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.client import HTTPException

import pytest
from django.utils import timezone

from gateways import connections, handling, lines, outbox
from gateways.models import Connection, Inbound, Outbound
from monstrum.core import loop, work
from monstrum.core.server import interrupt_work
from tests.gateways.fakes.base import BOB, Said
from tests.gateways.scene import gateway, on, quiet, tasks
from tests.support.helpers import eventually
from tests.support.model import Held

MESSAGES, CONVERSATIONS = 500, 50


@pytest.mark.timeout(400)
def test_500_messages_with_redeliveries_and_a_kill_get_one_task_and_a_reply_each(
    installation, model_server, fake
):
    program = fake("webhook-webhook")
    model_server.default = lambda body: f"re {body['messages'][-1]['content']}"
    installation.sign_up()
    bot = {"name": "Ops", "gateways": [program.entry()]}
    installation.apply({"providers": [model_server.provider], "bots": [bot]})
    first = installation.up()
    (listed,) = installation.api("/api/v1/bots/ops/gateways/")["results"]
    program.webhook_url = listed["webhook_url"]

    def deliver(number):
        body = json.dumps({"text": f"m{number}", "conversation": f"c{number % CONVERSATIONS}"})
        try:
            return program.post(*program.signed(body.encode(), event_id=f"id{number}"))[0] == 200
        except (OSError, HTTPException):
            time.sleep(0.2)
            return False

    def converse(start):
        for number in range(start, MESSAGES, CONVERSATIONS):
            eventually(lambda n=number: deliver(n), 150)
            if number % 3 == 0:
                deliver(number)

    with ThreadPoolExecutor(10) as senders:
        sending = senders.map(converse, range(CONVERSATIONS))
        eventually(lambda: len(program.sent) >= 20, 100)
        first.send_signal(signal.SIGKILL)
        first.wait()
        assert len(program.sent) < MESSAGES
        second = installation.up()
        list(sending)
        assert all(senders.map(deliver, range(0, MESSAGES, 5)))
    eventually(lambda: len(program.sent) >= MESSAGES, 150)

    for start in range(CONVERSATIONS):
        replies = [sent.text for sent in program.sent if sent.chat == f"c{start}"]
        assert replies == [f"re m{number}" for number in range(start, MESSAGES, CONVERSATIONS)]
    made, path = Counter(), "/api/v1/tasks/"
    while path:
        page = installation.api(path.removeprefix(installation.url))
        made.update(task["instruction"] for task in page["results"])
        path = page["next"]
    assert made == {f"m{number}": 1 for number in range(MESSAGES)}
    assert "Traceback" not in second.output()


@on("discord-socket")
def test_one_supervisor_holds_a_connection_and_another_resumes_it(platform, settings):
    settings.SWEEP_SECONDS = 0.05
    platform.say("before")
    quiet()
    loop.call(interrupt_work())
    eventually(lambda: not platform.sockets)
    Connection.objects.update(lease_until=timezone.now() + timedelta(hours=1))  # Its holder died.
    loop.spawn(connections.supervise())
    loop.spawn(connections.supervise())
    loop.call(platform.dispatch(platform.event(Said("meanwhile", 1))))
    time.sleep(0.3)
    assert platform.connections == 1
    Connection.objects.update(lease_until=timezone.now())
    assert platform.replies(2) == ["Done."] * 2 and len(tasks()) == 2
    assert (platform.connections, platform.identifies, platform.resumes) == (2, 1, 1)


def test_a_slow_conversation_holds_up_only_itself(platform, model):
    model.script(held := Held("First."), "Bob's.", "Second.")
    platform.say("one")
    assert held.reached.wait(30)
    platform.say("two")
    platform.say("other", sender=BOB)
    assert platform.replies(1) == ["Bob's."]
    held.release.set()
    assert platform.replies(3) == ["Bob's.", "First.", "Second."]


@on("telegram-webhook")
def test_a_retry_goes_on_with_the_part_that_failed_and_keeps_the_order(platform, model):
    model.script("a" * 4096 + "b" * 10, "Next.")
    platform.faults = [None, 500, 500, 500, 500]
    platform.say("long")
    platform.say("short")
    assert platform.replies(3) == ["a" * 4096, "b" * 10, "Next."]


def test_a_delivery_is_given_up_after_its_time_and_forgotten_after_a_month(platform, monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE", timedelta(seconds=0.1))
    platform.faults = [500] * 100
    platform.say("hi")
    quiet()
    lines.prune()
    assert Outbound.objects.get().status == "failed" and Inbound.objects.get().message == {}
    for model in (Inbound, Outbound):
        model.objects.update(created_at=timezone.now() - timedelta(days=31))
    lines.prune()
    assert not (Inbound.objects.exists() or Outbound.objects.exists())


def test_the_sweep_takes_up_stored_messages_past_one_that_keeps_failing(platform):
    for number, attempt in ((1, handling.MAX_ATTEMPTS), (2, 1)):
        message = {"id": str(number), "chat": "D1", "sender": "U1001", "text": f"m{number}"}
        Inbound.objects.create(
            gateway=gateway(),
            key=number,
            line="D1/",
            sender="U1001",
            message={**message, "private": True},
            attempt=attempt,
            lease_until=timezone.now(),
        )
    loop.call(work.sweep())
    assert [task.instruction for task in tasks()] == ["m2"]
    assert platform.replies(2) == ["I could not take this message. Please send it again.", "Done."]
