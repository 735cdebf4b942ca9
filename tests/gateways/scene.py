"""Short ways to put a bot on a fake platform."""

import re

import pytest

from bots.history.models import Task
from gateways import senders
from gateways.models import Gateway, Inbound, Outbound
from tests.gateways.fakes.discord import Discord
from tests.gateways.fakes.feishu import Feishu
from tests.gateways.fakes.slack import Slack
from tests.gateways.fakes.telegram import Telegram
from tests.gateways.fakes.webhook import Program
from tests.support.helpers import eventually

FAKES = {fake.type: fake for fake in (Program, Slack, Feishu, Telegram, Discord)}
BY_WEBHOOK = ["webhook-webhook", "slack-webhook", "feishu-webhook", "telegram-webhook"]
CONNECTED = ["slack-socket", "feishu-socket", "telegram-polling", "discord-socket"]
WITH_PEOPLE = BY_WEBHOOK[1:] + CONNECTED
EVERY = BY_WEBHOOK + CONNECTED
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def on(*modes):
    """Run the test once in each mode, with `platform` connected to the bot Ops."""
    return pytest.mark.parametrize("platform", modes, indirect=True)


def gateway():
    return Gateway.objects.select_related("bot", "connection").get(name="main")


def quiet():
    """Wait until nothing is left to handle, run or send."""
    eventually(
        lambda: (
            not (
                Inbound.objects.filter(status="pending").exists()
                or Task.objects.filter(status__in=["pending", "running"]).exists()
                or Outbound.objects.filter(status="pending").exists()
            )
        ),
        30,
    )


def tasks():
    quiet()
    return [*Task.objects.filter(source="gateway").select_related("conversation").order_by("id")]


def code_in(text):
    return re.search(r"[A-Z2-9]{4}-[A-Z2-9]{4}", text)[0]


def link(platform, number, person):
    sender, _ = gateway().people.get_or_create(external_id=platform.person(number))
    found = senders.find_code(person.actor, senders.issue_code(sender))
    senders.link(actor=person.actor, sender=found)


def prompt(model, request=-1):
    return str(model.requests[request]["messages"])
