"""Starting points for the provider form: (label, kind, base URL) by provider name."""

from monstrum.providers.adapters import adapters

_COMPATIBLE = "openai-compatible"

PRESETS = {
    "ollama": ("Ollama", _COMPATIBLE, "http://127.0.0.1:11434/v1"),
    "llama.cpp": ("llama.cpp", _COMPATIBLE, "http://127.0.0.1:8080/v1"),
    "lm-studio": ("LM Studio", _COMPATIBLE, "http://127.0.0.1:1234/v1"),
    "openai": ("OpenAI", "openai", adapters["openai"].default_url),
    "anthropic": ("Anthropic", "anthropic", adapters["anthropic"].default_url),
    "gemini": ("Gemini", "gemini", adapters["gemini"].default_url),
    "openrouter": ("OpenRouter", _COMPATIBLE, "https://openrouter.ai/api/v1"),
    "deepseek": ("DeepSeek", _COMPATIBLE, "https://api.deepseek.com/v1"),
    "groq": ("Groq", _COMPATIBLE, "https://api.groq.com/openai/v1"),
    "xai": ("xAI", _COMPATIBLE, "https://api.x.ai/v1"),
}
