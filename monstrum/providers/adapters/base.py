"""What adapters share: the interface, the HTTP exchange, event streams and tool arguments."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from monstrum.core import outbound
from monstrum.core.secrets import UnreadableSecret, scrub
from monstrum.core.text import storable, storable_json
from monstrum.providers.messages import ModelError, Reply, Request, ToolCall
from monstrum.providers.models import Provider

OnText = Callable[[str], Awaitable[None]]

MAX_STREAM_BYTES = 64 * 2**20
# While text streams, read it in batches this far apart: a wake-up and a socket write for each
# token would be most of a turn's CPU, and nobody can see the difference.
PACE_SECONDS = 0.05
_OVERFLOW_SIGNS = ("context length", "context_length", "context size", "context window", "too long")


class Adapter(ABC):
    label: str
    default_url = ""

    @abstractmethod
    async def stream(
        self, provider: Provider, model: str, request: Request, on_text: OnText
    ) -> Reply:
        """Make one attempt, passing on the answer's text as it comes. Raises `ModelError`."""

    @abstractmethod
    async def list_models(self, provider: Provider) -> list[str]: ...

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @asynccontextmanager
    async def exchange(
        self, provider: Provider, path: str, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """POST `body`, or GET without one. Whatever goes wrong comes out as a `ModelError`."""
        try:
            key = provider.reveal_key()
        except UnreadableSecret as error:
            raise ModelError(f"The API key of {provider}: {error}") from None
        base = URL(provider.base_url)
        answering = False
        try:
            async with outbound.session(outbound.TYPED_BY_ADMINISTRATOR).request(
                "GET" if body is None else "POST",
                (base / path).with_query(base.query),
                data=None if body is None else msgspec.json.encode(body),
                headers={"Content-Type": "application/json", **self.headers(key)},
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    text = scrub((await outbound.read(response)).decode(errors="replace"), [key])
                    raise failure(
                        provider, response.status, text, response.headers.get("Retry-After")
                    )
                answering = True
                yield response
        except ModelError as error:
            error.args = (storable(scrub(str(error), [key]))[:1000],)
            error.billed = answering
            raise
        except (aiohttp.ClientError, OSError, outbound.OutboundError) as error:
            raise ModelError(
                f"Cannot reach the provider {provider}. {outbound.explain(error, base)} "
                "Check that it is running, and check its base URL under LLM Providers.",
                retryable=not isinstance(error, outbound.OutboundError),
                billed=answering,
            ) from None
        except (ValueError, RecursionError) as error:
            raise ModelError(
                f"The provider {provider} sent something that is not its protocol "
                f"({type(error).__name__}). Check its kind and base URL under LLM Providers.",
                billed=answering,
            ) from None


def failure(
    provider: Provider, status: int, text: str, retry_after: str | None = None
) -> ModelError:
    said = text.strip()
    with suppress(ValueError, LookupError, TypeError):
        said = msgspec.json.decode(text)["error"]["message"]
    said = f'It answered {status}: "{str(said)[:400]}"' if said else f"It answered {status}."
    if status in (401, 403):
        return ModelError(
            f"The provider {provider} rejected the API key. {said} Enter a valid key under LLM Providers."
        )
    if status == 404 or 300 <= status < 400:
        return ModelError(
            f"The provider {provider} has no such model or address. {said} "
            "Check the model's name and the base URL, which usually ends in /v1."
        )
    if status in (408, 409, 429) or status >= 500:
        wait = float(retry_after) if retry_after and retry_after.isdecimal() else None
        return ModelError(
            f"The provider {provider} is busy or failing. {said} Try again later.",
            retryable="insufficient_quota" not in text,
            retry_after=wait,
        )
    return ModelError(
        f"The provider {provider} refused the request. {said}",
        overflow=status == 413 or any(sign in text.lower() for sign in _OVERFLOW_SIGNS),
    )


async def read_events(
    response: aiohttp.ClientResponse, feed: Callable[[bytes], str | None], on_text: OnText
) -> None:
    """Give each `data:` line of an event stream to `feed`, and what it returns to `on_text`."""
    if response.content_type != "text/event-stream":
        raise ValueError("not an event stream")
    pending, total = bytearray(), 0
    while True:
        chunk = await response.content.readany()
        if (total := total + len(chunk)) > MAX_STREAM_BYTES:
            raise ModelError("The model's answer is over the size limit.")
        pending += chunk
        if chunk and b"\n" not in chunk:
            continue
        *lines, pending = (pending if chunk else pending + b"\n").split(b"\n")
        data = (bytes(line[5:].strip()) for line in lines if line.startswith(b"data:"))
        text = "".join([feed(item) or "" for item in data if item])
        if text:
            await on_text(storable(text))
        if not chunk:
            return
        if text and not response.content.is_eof():
            await asyncio.sleep(PACE_SECONDS)


def decode(data: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    """JSON may spell a lone surrogate, which msgspec refuses and the standard parser reads."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return msgspec.convert(storable_json(json.loads(data)), decoder.type)


def tool_call(
    call_id: str, name: str, arguments: str, extra: dict[str, Any] | None = None
) -> ToolCall:
    """A call whose arguments are always a storable JSON object, whatever the model wrote."""
    problem, parsed = "", {}
    try:
        parsed = msgspec.json.decode(arguments.strip() or "{}")
        if not isinstance(parsed, dict):
            problem = "The arguments must be a JSON object."
        elif storable_json(parsed) != parsed:
            problem = "The arguments hold a NUL character."
    except (ValueError, RecursionError):
        problem = (
            "The arguments are not valid JSON. They may have been cut off by the output limit."
        )
    return ToolCall(
        id=storable(call_id) or f"call_{secrets.token_hex(12)}",
        name=storable(name)[:200],
        arguments={} if problem else parsed,
        problem=problem,
        extra=storable_json(extra or {}),
    )
