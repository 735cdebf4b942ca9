"""What adapters share: the interface, the HTTP exchange, event streams and tool arguments."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

import aiohttp
import msgspec
from yarl import URL

from monstrum.core import outbound
from monstrum.core.secrets import UnreadableSecret, scrub
from monstrum.core.text import storable, storable_json
from monstrum.providers import quirks
from monstrum.providers.adapters import transcript
from monstrum.providers.messages import ModelError, Reply, Request, ToolCall, Usage
from monstrum.providers.models import Provider

OnText = Callable[[str], Awaitable[None]]

MAX_STREAM_BYTES = 64 * 2**20
# While text streams, read it in batches this far apart: a wake-up and a socket write for each
# token would be most of a turn's CPU, and nobody can see the difference.
PACE_SECONDS = 0.05
MAX_AMENDMENTS = 5
_OVERFLOW_SIGNS = (
    *("context length", "context_length", "context size", "context window", "context limit"),
    *("too long", "maximum number of tokens allowed"),
)
_UNREADABLE_SIGNS = ("signature", "encrypted content", "encrypted_content")


class Assembly(Protocol):
    """Builds a reply from a stream's events."""

    def feed(self, data: bytes) -> str | None:
        """Take one event, and return the text that it adds to the answer."""

    def reply(self) -> Reply: ...


class _Listed(msgspec.Struct):
    id: str
    created: float | None = None


class _Listing(msgspec.Struct):
    data: list[_Listed] | None


class Adapter(ABC):
    label: str
    path: str  # Of a model call, under the base URL.
    default_url = ""
    min_output_tokens = 1
    # What reading and writing the cache cost, as parts of the input price, when nothing else says.
    cache_factors = (1.0, 1.0)

    @abstractmethod
    def body(self, model: str, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def assembly(self, provider: Provider) -> Assembly: ...

    async def stream(
        self, provider: Provider, model: str, request: Request, on_text: OnText
    ) -> Reply:
        """Get one answer, passing on its text as it comes. Raises `ModelError`.

        Only a request that was refused for its form, and so cost nothing, is sent again.
        """
        origin = f"{provider.pk}/{model}"
        request = transcript.readable_by(request, origin)
        if request.temperature is not None and quirks.of(model).refuses_temperature:
            request = msgspec.structs.replace(request, temperature=None)
        body, amendments = self.body(model, request), 0
        while True:
            assembly = self.assembly(provider)
            try:
                async with self.exchange(provider, self.path, body) as response:
                    await read_events(response, assembly.feed, on_text)
                    reply = assembly.reply()
            except ModelError as error:
                if (
                    error.billed
                    or error.overflow
                    or (amendments := amendments + 1) > MAX_AMENDMENTS
                ):
                    raise
                said = str(error).lower()
                if self.amend(body, said):
                    continue
                # Signatures are tied to an account too, and the key may have changed.
                plain = transcript.readable_by(request, "nobody")
                if plain is request or not any(sign in said for sign in _UNREADABLE_SIGNS):
                    raise
                request, body = plain, self.body(model, plain)
            else:
                transcript.stamp(reply.message, origin)
                return reply

    def amend(self, body: dict[str, Any], said: str) -> bool:
        """Change a request to meet a refusal. Says whether there was anything to change."""
        return "temperature" in said and body.pop("temperature", None) is not None

    async def list_models(self, provider: Provider) -> list[str]:
        return [storable(model.id) for model in await self.listing(provider)]

    async def listing(self, provider: Provider, **query: str) -> list[_Listed]:
        async with self.exchange(provider, "models", query=query) as response:
            return msgspec.json.decode(await outbound.read(response), type=_Listing).data or []

    def root(self, provider: Provider) -> URL:
        return URL(provider.base_url)

    def headers_for(self, body: Any) -> dict[str, str]:
        return {}

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @asynccontextmanager
    async def exchange(
        self, provider: Provider, path: str, body: Any = None, query: dict[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """POST `body`, or GET without one. Whatever goes wrong comes out as a `ModelError`."""
        try:
            key = provider.reveal_key()
        except UnreadableSecret as error:
            raise ModelError(f"The API key of {provider}: {error}") from None
        base = self.root(provider)
        answering = False
        try:
            async with outbound.session(outbound.TYPED_BY_ADMINISTRATOR).request(
                "GET" if body is None else "POST",
                (base / path).with_query({**base.query, **(query or {})}),
                data=None if body is None else msgspec.json.encode(body),
                headers={
                    "Content-Type": "application/json",
                    **self.headers(key),
                    **self.headers_for(body),
                },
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
        document = msgspec.json.decode(text)  # Gemini wraps its error in a list.
        said = (document[0] if isinstance(document, list) else document)["error"]["message"]
    said = f'It answered {status}: "{str(said)[:400]}"' if said else f"It answered {status}."
    if status in (401, 403) or (status == 400 and "api key" in said.lower()):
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


def broke_off(provider: Provider) -> ModelError:
    return ModelError(f"The provider {provider} broke off its answer. Try again.", retryable=True)


def usage(*counts: int | None) -> Usage | None:
    """From the input, output, cached and cache-write counts. None if nothing was reported."""
    given, produced, read, written = (min(max(count or 0, 0), 10**9) for count in counts)
    return Usage(given, produced, read, written) if given or produced else None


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
    call_id: str,
    name: str,
    arguments: str,
    extra: dict[str, Any] | None = None,
    *,
    cut: bool = False,
) -> ToolCall:
    """A call whose arguments are always a storable JSON object, whatever the model wrote.

    No arguments mean an empty object, unless the answer was `cut` off before they were written.
    """
    problem, parsed = "", {}
    try:
        parsed = msgspec.json.decode(arguments.strip() or ("" if cut else "{}"))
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
