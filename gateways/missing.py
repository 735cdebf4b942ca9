"""Stands in for a channel whose package is gone, so that its gateways can be seen and deleted."""

from gateways.channels.base import Channel, Values
from gateways.channels.messages import ChannelError, Post
from monstrum.core.errors import Refused
from monstrum.core.schema import Schema

REASON = "This gateway's channel is not installed. Install its package, or delete the gateway."


class Missing(Channel):
    key = "missing"
    label = description = "Not installed"
    config_schema = secret_schema = Schema

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        raise Refused(REASON)

    @classmethod
    def takes_webhooks(cls, config: Values) -> bool:
        return False

    async def send(self, post: Post) -> str:
        raise ChannelError(REASON, permanent=True)

    async def test(self) -> str:
        raise ChannelError(REASON, permanent=True)
