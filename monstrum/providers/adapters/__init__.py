"""One adapter per protocol, by provider kind."""

from monstrum.core.registry import Registry
from monstrum.providers.adapters.base import Adapter
from monstrum.providers.adapters.compatible import Compatible

adapters = Registry[Adapter]()
adapters.add("openai-compatible", Compatible(), order=10)
