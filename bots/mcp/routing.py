from typing import Any

from django.urls import re_path

from bots.mcp import endpoint

_route: Any = re_path  # Typed for Django's views, not for ASGI applications.

endpoints = [_route(r"^mcp/(?P<slug>[^/]+)/?$", endpoint.serve)]
