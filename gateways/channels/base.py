"""The contract that every channel keeps."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, ClassVar, Protocol

import aiohttp
from yarl import URL

from gateways.channels.formatting import Dialect, split
from gateways.channels.messages import (
    ChannelError,
    File,
    Incoming,
    Part,
    Place,
    Post,
    Profile,
    Received,
)
from monstrum.core import outbound
from monstrum.core.errors import Invalid
from monstrum.core.schema import Address, Schema
from monstrum.core.secrets import scrub
from monstrum.core.text import storable

Values = dict[str, Any]


class Link(Protocol):
    """What a connection reports to."""

    session: Values  # As last given to `remember`, by any process.

    async def ready(self) -> None: ...

    async def remember(self, session: Values) -> None: ...

    async def store(self, parse: Callable[[], Awaitable[Sequence[Incoming]]]) -> None:
        """Put an event's messages in the inbox. Acknowledge it only when this has returned."""


class Channel(ABC):
    """An instance is one gateway's account. It lives until that gateway's settings change."""

    key: ClassVar[str]
    label: ClassVar[str]
    description: ClassVar[str]
    icon: ClassVar[str] = "message-circle"
    order: ClassVar[int] = 50

    config_schema: ClassVar[type[Schema]]
    secret_schema: ClassVar[type[Schema]]
    # The config key that says where secrets go. To change it is to enter them again.
    destination: ClassVar[str] = "api_url"
    guide: ClassVar[str] = ""  # A template with the set-up steps.
    dialect: ClassVar[Dialect]
    has_people: ClassVar[bool] = True  # False: whoever can write is known, and cannot be linked.
    knows_emails: ClassVar[bool] = False
    keeps_slashes: ClassVar[bool] = False  # Then "stop" means "/stop".
    shows_progress: ClassVar[bool] = True

    def __init__(self, config: Values, secret: Values, webhook_url: str) -> None:
        self.config, self.secret, self.webhook_url = config, secret, webhook_url

    @classmethod
    @abstractmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        """The config with the defaults that depend on the secrets. Raises `Invalid`."""

    @classmethod
    def guide_context(cls, bot_name: str, config: Values, webhook_url: str) -> Values:
        return {}

    @classmethod
    def takes_webhooks(cls, config: Values) -> bool:
        return config.get("mode") == "webhook"

    @classmethod
    def connects(cls, config: Values) -> bool:
        """Whether one process has to run `connect`."""
        return not cls.takes_webhooks(config)

    @classmethod
    def sends(cls, config: Values) -> bool:
        return True

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        """Verify and parse a request, or raise `Rejected`. Header names are in lower case."""
        raise NotImplementedError

    async def connect(self, link: Link) -> None:
        """Hold one connection until it ends. The caller reconnects."""
        raise NotImplementedError

    def split(self, markdown: str) -> list[Part]:
        return split(markdown, self.dialect)

    @abstractmethod
    async def send(self, post: Post) -> str:
        """Return the platform's id of the new message, or raise `ChannelError`."""

    @abstractmethod
    async def test(self) -> str:
        """Say what works, or raise `ChannelError`."""

    async def profile(self, sender: str) -> Profile:
        """For platforms whose messages do not carry their sender's name."""
        return Profile()

    async def chat_title(self, chat: str) -> str:
        return ""

    async def download(self, file: File, max_bytes: int) -> bytes:
        return await self.get_file(file.ref, max_bytes)

    def working(self, place: Place) -> AbstractAsyncContextManager[None]:
        """Show that the bot is busy with a message."""
        return nullcontext()

    # What follows is for subclasses to call.

    def failure(
        self, reason: object, reply: outbound.Response | None = None, **facts: Any
    ) -> ChannelError:
        """An error without secrets. `reply` tells whether and when to try again; `facts` win."""
        if reply:
            wait = reply.headers.get("Retry-After", "")
            facts = {
                "permanent": reply.status < 500 and reply.status not in (408, 425, 429),
                "retry_after": float(wait) if wait.isdecimal() else 0,
                **facts,
            }
            status = "" if reply.status == 200 and reason else f" {reply.status}"
            reason = f"{reply.url.host} answered{status}" + (f": {reason}" if reason else ".")
        return ChannelError(storable(scrub(str(reason), [self.secret]))[:500], **facts)

    async def fetch(self, method: str, url: str, **options: Any) -> outbound.Response:
        try:
            return await outbound.fetch(method, url, reach=self._reach(url), **options)
        except outbound.OutboundError as error:
            raise self.failure(error, permanent=isinstance(error, outbound.Blocked)) from None

    async def fetch_json(
        self, method: str, path: str, **options: Any
    ) -> tuple[outbound.Response, Values]:
        """Call the platform's API. An answer that is no JSON object reads as an empty one."""
        reply = await self.fetch(method, self.api(path), **options)
        with suppress(ValueError):
            if isinstance(body := json.loads(reply.body), dict):
                return reply, body
        return reply, {}

    async def get_file(self, url: str, max_bytes: int, **options: Any) -> bytes:
        reply = await self.fetch("GET", url, max_bytes=max_bytes, **options)
        if reply.status != 200:
            raise self.failure("", reply)
        return reply.body

    def api(self, path: str) -> str:
        return f"{self.config[self.destination].rstrip('/')}/{path}"

    @asynccontextmanager
    async def socket(self, url: str, close_code: int = 1000) -> AsyncIterator[Any]:
        """A WebSocket that ends when the other side stops answering pings."""
        try:
            socket = await asyncio.wait_for(
                outbound.session(self._reach(url)).ws_connect(url, heartbeat=30), 30
            )
            try:
                yield socket
            finally:
                await socket.close(code=close_code)
        except (aiohttp.ClientError, OSError, outbound.OutboundError) as error:
            raise self.failure(outbound.explain(error, URL(url))) from None

    def _reach(self, url: str) -> outbound.Reach:
        """Only the host that an administrator typed may be private, not one that a payload names."""
        typed = URL(url).host == URL(self.config[self.destination]).host
        return outbound.TYPED_BY_ADMINISTRATOR if typed else outbound.PUBLIC


@asynccontextmanager
async def repeating(action: Callable[[], Awaitable[object]], seconds: float) -> AsyncIterator[None]:
    """Do `action` now and at every interval, until it fails or the block ends."""

    async def repeat() -> None:
        with suppress(ChannelError, aiohttp.ClientError, OSError):
            while True:
                await action()
                await asyncio.sleep(seconds)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()


def api_url(default: str, help_text: str = "Change it only for a proxy.") -> Address:
    return Address(label="API URL", default=default, max_length=500, help_text=help_text)


def require_secrets(secret: Values, *names: str) -> None:
    if missing := [name for name in names if not secret.get(name)]:
        raise Invalid({"secret": dict.fromkeys(missing, "This field is required.")})
