from typing import Any

from django.urls import path

from bots.chat import consumers, openai

_route: Any = path  # Typed for Django's views, not for ASGI applications.

endpoints = [_route("v1/models", openai.models), _route("v1/chat/completions", openai.completions)]
sockets = [_route("ws/<int:workspace>/bots/<str:slug>/chat/", consumers.ChatConsumer.as_asgi())]
