"""Gemini, through Google's Chat Completions endpoint, which is stricter than most."""

import re
from typing import Any

from msgspec.structs import replace
from yarl import URL

from monstrum.providers import messages as m
from monstrum.providers.adapters import base, transcript
from monstrum.providers.adapters.compatible import Compatible
from monstrum.providers.models import Provider

_NOT_FOR_CHAT = re.compile("embedding|tts|image|audio|live|transcribe|robotics|computer-use")


class Gemini(Compatible):
    label = "Google Gemini"
    default_url = "https://generativelanguage.googleapis.com/v1beta/openai"

    def root(self, provider: Provider) -> URL:
        """Google's own SDKs take the address without its last one or two segments."""
        url = URL(provider.base_url)
        short = url.path.strip("/") in ("", "v1beta")
        return url.with_path("/v1beta/openai", keep_query=True) if short else url

    async def list_models(self, provider: Provider) -> list[str]:
        names = [name.removeprefix("models/") for name in await super().list_models(provider)]
        return [n for n in names if n.startswith("gem") and not _NOT_FOR_CHAT.search(n)]

    async def stream(
        self, provider: Provider, model: str, request: m.Request, on_text: base.OnText
    ) -> m.Reply:
        reply = await super().stream(provider, model, request, on_text)
        real = {_declared(tool.name): tool.name for tool in request.tools}
        for call in reply.message.calls:
            call.name = real.get(call.name, call.name)
        return reply

    def body(self, model: str, request: m.Request) -> dict[str, Any]:
        tools = [replace(t, schema=transcript.object_schema(t.schema)) for t in request.tools]
        messages = transcript.strict(request.messages)
        body = super().body(model, replace(request, messages=messages, tools=tools))
        calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
        for each in (*body.get("tools", ()), *calls):
            each["function"]["name"] = _declared(each["function"]["name"])
        for message in body["messages"]:
            if not message["content"]:
                del message["content"]
        return body


def _declared(name: str) -> str:
    """A function's name must start with a letter or an underscore."""
    return name if re.match("[A-Za-z_]", name) else f"_{name}"
