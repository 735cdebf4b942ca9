"""OpenAI's protocol in front of bots: `GET /v1/models` and `POST /v1/chat/completions`.

These are plain ASGI. Django's request cycle would cost a thread and a third of a turn's CPU.
"""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

import msgspec
from django.db import transaction
from django.http import Http404
from msgspec import Struct

from bots.access import get_bot, visible_bots
from bots.history.models import Task
from bots.runtime import approvals, conversations, runner, tasks
from monstrum.core import asgi
from monstrum.core.actor import Actor
from monstrum.core.console import public_url
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, flatten
from monstrum.core.text import storable_json
from monstrum.providers.messages import Image, Message, Part, Text
from monstrum.workspaces.access import authenticate
from monstrum.workspaces.authentication import BAD_TOKEN

KEEP_ALIVE_SECONDS = 15
MAX_MESSAGES = 2000
PATIENCE_SECONDS = 60  # For a workflow that the task started, which may take days.
_LOOK_AGAIN_SECONDS = 1


class _Problem(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code}}


class _ImageUrl(Struct):
    url: str


class _Content(Struct):
    type: str
    text: str = ""
    image_url: _ImageUrl | None = None


class _Message(Struct):
    role: str
    content: str | list[_Content] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = False


class _Body(Struct):
    """Other fields are ignored: the bot's own settings choose the model, limits and tools."""

    model: str
    messages: list[_Message]
    stream: bool | None = False
    stream_options: _StreamOptions | None = None


def _endpoint(method: str, handler: Any) -> asgi.App:
    async def app(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        try:
            if scope["method"] != method:
                raise _Problem(405, "method_not_allowed", f"Use {method}.")
            await handler(asgi.header(scope, b"authorization"), receive, send)
        except _Problem as problem:
            # The official clients retry by default, which would run the task's tools again.
            await asgi.send_json(send, problem.status, problem.body, (b"x-should-retry", b"false"))

    return app


def _actor(authorization: str) -> Actor:
    if not (found := authenticate(authorization)):
        raise _Problem(401, "invalid_api_key", BAD_TOKEN)
    return found[1]


async def _models(authorization: str, receive: asgi.Receive, send: asgi.Send) -> None:
    def listing() -> list[dict[str, Any]]:
        return [
            {
                "id": bot.slug,
                "object": "model",
                "created": int(bot.created_at.timestamp()),
                "owned_by": "monstrum",
            }
            for bot in visible_bots(_actor(authorization)).exclude(status="disabled")
        ]

    await asgi.send_json(send, 200, {"object": "list", "data": await db(listing)})


def _parts(message: _Message) -> list[Part]:
    if not isinstance(message.content, list):
        return [Text(message.content or "")]
    parts: list[Part] = [
        Text("\n".join(each.text for each in message.content if each.type == "text"))
    ]
    for each in message.content:
        head, _, data = (each.image_url.url if each.image_url else "").partition(";base64,")
        if head.startswith("data:image/") and data and message.role == "user":
            parts.append(Image(head.removeprefix("data:"), data))
        elif each.type != "text":
            raise Invalid(
                f"Content of type {each.type} is not supported. Send text, or an image as a data: URL."
            )
    return parts


def _submit(actor: Actor, body: _Body) -> Task:
    bot = get_bot(actor, body.model)
    system = [m for m in body.messages if m.role in ("system", "developer")]
    turns = [m for m in body.messages if m.role not in ("system", "developer")]
    if not turns or turns[-1].role != "user" or len(turns) > MAX_MESSAGES:
        raise Invalid(f"Send at most {MAX_MESSAGES} messages, the last of them from the user.")
    earlier = [
        Message("assistant" if m.role == "assistant" else "user", _parts(m)) for m in turns[:-1]
    ]
    last = Message("user", _parts(turns[-1]))
    with transaction.atomic():
        conversation = conversations.start(
            actor=actor,
            bot=bot,
            source="openai",
            kind="task",
            title=conversations.title_from(last.text),
            instructions="\n\n".join(Message("user", _parts(m)).text for m in system),
            # Earlier answers may repeat outside text, and a client's copy cannot show otherwise.
            tainted=any(m.role != "user" for m in turns) or any(len(m.parts) > 1 for m in earlier),
        )
        conversations.add_messages(conversation, [m for m in earlier if m.text or m.parts[1:]])
        return tasks.submit(
            actor=actor,
            bot=bot,
            instruction=last.text,
            attachments=last.parts[1:],
            source="openai",
            conversation=conversation,
            launch="caller",
        )


def _accept(authorization: str, raw: bytes) -> tuple[Actor, _Body, Task]:
    actor = _actor(authorization)
    try:
        body = msgspec.convert(storable_json(json.loads(raw)), _Body)
    except (ValueError, RecursionError) as error:
        raise _Problem(400, "invalid_body", f"The body is not a chat request: {error}") from None
    try:
        return actor, body, _submit(actor, body)
    except Http404:
        message = f"There is no bot with the slug {body.model}. GET /v1/models lists them."
        raise _Problem(404, "model_not_found", message) from None
    except (Invalid, Refused) as error:
        message = " ".join(text for _, text in flatten(error.detail))
        raise _Problem(error.status_code, error.default_code, message) from None


class _Completion:
    def __init__(self, task: Task, body: _Body, send: asgi.Send) -> None:
        self.head = {
            "id": f"chatcmpl-{task.pk}",
            "created": int(task.created_at.timestamp()),
            "model": body.model,
        }
        self.body, self.send = body, send
        self.task_header = (b"x-monstrum-task", str(task.pk).encode())
        self.started = self.spoke = False

    async def text(self, piece: str) -> None:
        role = {} if self.spoke else {"role": "assistant"}
        self.spoke = True
        await self.write(self._chunk({**role, "content": piece}))

    async def write(self, data: bytes, more: bool = True) -> None:
        if not self.started:
            self.started = True
            await asgi.start_response(
                self.send,
                200,
                b"text/event-stream",
                self.task_header,
                (b"x-accel-buffering", b"no"),
            )
        await self.send({"type": "http.response.body", "body": data, "more_body": more})

    async def finish(self, task: Task) -> None:
        text, reason = task.output, "length" if task.error else "stop"
        if task.status == Task.Status.WAITING:
            text = (
                "Approval is pending. The task goes on once someone decides"
                if await db(approvals.holds_up, task)
                else "The task is waiting for work that it started, and goes on by itself"
            ) + f": {public_url('task', task.pk)}"
        elif task.status != Task.Status.COMPLETED and not task.stopped_at_limit:
            problem = _Problem(
                502 if task.status == Task.Status.FAILED else 409, f"task_{task.status}", task.error
            )
            if not self.started:
                raise problem
            return await self.write(_event(problem.body), more=False)
        usage = {
            "prompt_tokens": task.tokens - task.output_tokens,
            "completion_tokens": task.output_tokens,
            "total_tokens": task.tokens,
        }
        if not self.body.stream:
            choice = {
                "index": 0,
                "message": {"role": "assistant", "content": text},
                "finish_reason": reason,
            }
            whole = {**self.head, "object": "chat.completion", "choices": [choice], "usage": usage}
            return await asgi.send_json(self.send, 200, whole, self.task_header)
        if not self.spoke:
            await self.text(text)
        elif task.attempt > 1 and task.status == Task.Status.COMPLETED:
            await self.text(f"\n\n{text}")  # It was resumed, by a run that streams elsewhere.
        elif task.status != Task.Status.COMPLETED:
            await self.text(f"\n\n{task.error or text}")
        tail = self._chunk({}, reason)
        if self.body.stream_options and self.body.stream_options.include_usage:
            tail += _event(
                {**self.head, "object": "chat.completion.chunk", "choices": [], "usage": usage}
            )
        return await self.write(tail + b"data: [DONE]\n\n", more=False)

    def _chunk(self, delta: dict[str, str], reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _event({**self.head, "object": "chat.completion.chunk", "choices": [choice]})


def _event(value: Any) -> bytes:
    return b"data: " + msgspec.json.encode(value) + b"\n\n"


async def _outcome(task: Task, completion: _Completion) -> Task:
    """A task also waits while a workflow or a bot works for it, which is no reason to give up."""
    task = await runner.run_and_wait(task, completion.text if completion.body.stream else None)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (
        task.finished_at or time.monotonic() > deadline or await db(approvals.holds_up, task)
    ):
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                await runner.wait(task, through_waiting=True)
        task = await runner.wait(task)
    return task


async def _completions(authorization: str, receive: asgi.Receive, send: asgi.Send) -> None:
    actor, body, task = await db(_accept, authorization, await asgi.read_body(receive))
    completion = _Completion(task, body, send)
    answer = asyncio.ensure_future(_outcome(task, completion))
    hung_up = asyncio.ensure_future(receive())
    try:
        while not answer.done():
            await asyncio.wait(
                [answer, hung_up], timeout=KEEP_ALIVE_SECONDS, return_when="FIRST_COMPLETED"
            )
            if hung_up.done():
                await db(tasks.abort, actor, task, "The client closed the connection.")
                return
            if body.stream and not answer.done():
                await completion.write(b": working\n\n")
        await completion.finish(answer.result())
    finally:
        answer.cancel()
        hung_up.cancel()


models = _endpoint("GET", _models)
completions = _endpoint("POST", _completions)
