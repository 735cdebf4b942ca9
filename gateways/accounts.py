"""The channel object of each gateway. It is kept, with the tokens it has fetched, until they change."""

from gateways import missing
from gateways.channels import Channel
from gateways.channels.messages import ChannelError
from gateways.models import Gateway
from monstrum.core.secrets import UnreadableSecret

_open: dict[str, tuple[object, Channel]] = {}


def channel_of(gateway: Gateway) -> Channel:
    if gateway.kind is missing.Missing:
        raise ChannelError(missing.REASON, permanent=True)
    settings = (gateway.config, gateway.secret)
    known = _open.get(gateway.key)
    if known is None or known[0] != settings:
        try:
            channel = gateway.kind(gateway.config, gateway.open_secret(), gateway.webhook_url)
        except UnreadableSecret as error:
            raise ChannelError(str(error), permanent=True) from None
        known = _open[gateway.key] = (settings, channel)
    return known[1]


def forget(gateway: Gateway) -> None:
    _open.pop(gateway.key, None)
