from typing import Any

from django.urls import path

from bots.chat import openai
from bots.chat.consumers import ChatConsumer
from bots.chat.embed.consumers import PreviewConsumer, VisitorConsumer
from monstrum.core.asgi import same_origin

_route: Any = path  # Typed for Django's views, not for ASGI applications.

endpoints = [_route("v1/models", openai.models), _route("v1/chat/completions", openai.completions)]
sockets = [
    _route("ws/<int:workspace>/bots/<str:slug>/chat/", ChatConsumer.as_asgi()),
    _route("ws/<int:workspace>/bots/<str:slug>/chat/preview/", PreviewConsumer.as_asgi()),
]
# Other sites frame our page, which then connects: none of them may open the socket itself.
open_sockets = [_route("ws/embed/<str:key>/", same_origin(VisitorConsumer.as_asgi()))]
