"""One adapter per protocol, by provider kind."""

from monstrum.core.registry import Registry
from monstrum.providers.adapters.anthropic import Anthropic
from monstrum.providers.adapters.base import Adapter
from monstrum.providers.adapters.compatible import Compatible
from monstrum.providers.adapters.gemini import Gemini
from monstrum.providers.adapters.responses import Responses

adapters = Registry[Adapter]()
adapters.add("openai-compatible", Compatible(), order=10)
adapters.add("openai", Responses(), order=20)
adapters.add("anthropic", Anthropic(), order=30)
adapters.add("gemini", Gemini(), order=40)
