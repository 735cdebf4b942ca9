"""A channel verifies, parses, formats and sends. Everything else is the same for all of them.

Each folder here exports a subclass of `Channel` as `CHANNEL`. Other packages use the
`monstrum.channels` entry point.
"""

from gateways.channels.base import Channel
from monstrum.core.registry import Registry

channels = Registry[type[Channel]]()
