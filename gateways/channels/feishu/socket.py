"""Feishu's long connection: events in protobuf frames over a WebSocket."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

from google.protobuf import descriptor_pb2, message_factory
from yarl import URL

from gateways.channels.base import Link, repeating
from gateways.channels.messages import Incoming, decode

if TYPE_CHECKING:
    from gateways.channels.feishu import FeishuChannel

_CONTROL, _DATA = 0, 1
_BUSY = (1, 1000040343)  # Other refusals are the app's own fault.


def _frame_class() -> Any:
    """Only the fields that are used. A frame's others are sent back as they came."""
    file = descriptor_pb2.FileDescriptorProto(name="feishu.proto", package="feishu")
    kinds = descriptor_pb2.FieldDescriptorProto
    header, frame = file.message_type.add(name="Header"), file.message_type.add(name="Frame")
    for message, number, name, kind in (
        (header, 1, "key", kinds.TYPE_STRING),
        (header, 2, "value", kinds.TYPE_STRING),
        (frame, 1, "sequence", kinds.TYPE_UINT64),
        (frame, 2, "log", kinds.TYPE_UINT64),
        (frame, 3, "service", kinds.TYPE_INT32),
        (frame, 4, "method", kinds.TYPE_INT32),
        (frame, 8, "payload", kinds.TYPE_BYTES),
    ):
        message.field.add(name=name, number=number, type=kind, label=kinds.LABEL_OPTIONAL)
    frame.field.add(
        name="headers",
        number=5,
        type=kinds.TYPE_MESSAGE,
        type_name=".feishu.Header",
        label=kinds.LABEL_REPEATED,
    )
    return message_factory.GetMessages([file])["feishu.Frame"]


Frame = _frame_class()


async def hold(channel: "FeishuChannel", link: Link) -> None:
    async def parse(payload: bytes) -> list[Incoming]:
        return await channel.parse(decode(payload))

    app = {"AppID": channel.config["app_id"], "AppSecret": channel.secret["app_secret"]}
    reply, body = await channel.fetch_json("POST", "callback/ws/endpoint", json=app)
    if body.get("code") != 0:
        facts = {"permanent": False} if body.get("code") in _BUSY else {}
        raise channel.failure(body.get("msg"), reply, **facts)
    url, options = body["data"]["URL"], body["data"].get("ClientConfig") or {}
    ping = Frame(
        sequence=0,
        log=0,
        service=int(URL(url).query["service_id"]),
        method=_CONTROL,
        headers=[{"key": "type", "value": "ping"}],
    ).SerializeToString()
    pieces: dict[str, dict[int, bytes]] = {}  # A large event comes in several frames.
    async with (
        channel.socket(url) as socket,
        repeating(partial(socket.send_bytes, ping), options.get("PingInterval") or 120),
    ):
        await link.ready()
        async for received in socket:
            frame = Frame.FromString(received.data if isinstance(received.data, bytes) else b"")
            headers = {header.key: header.value for header in frame.headers}
            if frame.method != _DATA or headers.get("type") != "event":
                continue
            mine = pieces.setdefault(headers["message_id"], {})
            mine[int(headers["seq"])] = frame.payload
            if len(mine) >= int(headers["sum"]):
                del pieces[headers["message_id"]]
                await link.store(partial(parse, b"".join(mine[index] for index in sorted(mine))))
                frame.payload = json.dumps({"code": 200}).encode()
                await socket.send_bytes(frame.SerializeToString())
