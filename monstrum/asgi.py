"""Routes a connection. An app's `routing` module may list three things:

`endpoints`     HTTP routes served without Django's middleware; they authenticate themselves
`sockets`       console sockets: same origin, with the session's user in the scope
`open_sockets`  sockets for programs and other sites; they authenticate themselves
"""

import os
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "monstrum.settings")
pages = get_asgi_application()

from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.security.websocket import WebsocketDenier  # noqa: E402

from monstrum.core.asgi import behind_tls, same_origin  # noqa: E402
from monstrum.core.plugins import from_apps  # noqa: E402


def _routes(name: str) -> list[Any]:
    return [route for routes in from_apps("routing", name) for route in routes]


_console = URLRouter([*_routes("sockets"), re_path("", WebsocketDenier.as_asgi())])

_by_protocol = ProtocolTypeRouter(
    {
        "http": URLRouter([*_routes("endpoints"), re_path("", pages)]),  # type: ignore[arg-type]
        "websocket": URLRouter(
            [*_routes("open_sockets"), re_path("", same_origin(AuthMiddlewareStack(_console)))]
        ),
    }
)
application = behind_tls(_by_protocol)
