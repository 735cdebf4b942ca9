from typing import Any

from django.urls import path

from monstrum.agent import protocol
from resources.agents.consumers import AgentConsumer

_route: Any = path  # Typed for Django's views, not for ASGI applications.

open_sockets = [_route(protocol.PATH, AgentConsumer.as_asgi())]
