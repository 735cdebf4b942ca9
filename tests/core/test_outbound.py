"""Address rules. Names come from an injected resolver, and every address is on loopback or is
only checked, never dialled."""

import gzip
import socket

import pytest
from aiohttp import web

from monstrum.core import loop, outbound
from monstrum.core.outbound import PUBLIC, TYPED_BY_ADMINISTRATOR, Blocked, OutboundError, Reach
from tests.support.helpers import WebApp

ONE_HOST = Reach(networks=("127.0.0.1/32",))


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.1.2.3", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "100.64.0.1", "0.0.0.0"],
)
def test_model_may_not_choose_a_private_address(address):
    with pytest.raises(Blocked):
        PUBLIC.check(address)
    assert TYPED_BY_ADMINISTRATOR.check(address) is None


@pytest.mark.parametrize("address", ["169.254.0.9", "fe80::1", "::ffff:169.254.0.9"])
def test_link_local_is_never_allowed(address):
    with pytest.raises(Blocked):
        Reach(private=True, networks=("0.0.0.0/0",)).check(address)


@pytest.fixture
def site(monkeypatch):
    names = {
        "one.test": ["127.0.0.1"],
        "two.test": ["127.0.0.1"],
        "mixed.test": ["127.0.0.1", "127.0.0.2"],
    }

    class Resolver:
        async def resolve(self, host, port, family):
            return [
                {
                    "hostname": host,
                    "host": address,
                    "port": port,
                    "family": socket.AF_INET,
                    "proto": 0,
                    "flags": 0,
                }
                for address in names[host]
            ]

    async def serve(request):
        if "to" in request.query:
            raise web.HTTPFound(f"http://{request.query['to']}:{request.url.port}/")
        if "bomb" in request.query:
            return web.Response(
                body=gzip.compress(b"0" * 6 * 2**20), headers={"Content-Encoding": "gzip"}
            )
        return web.Response(text=request.headers.get("Authorization", "anonymous"))

    monkeypatch.setattr(outbound, "resolver_class", Resolver)
    routes = web.Application()
    routes.router.add_get("/", serve)
    app = WebApp(routes)
    url = app.url.replace("127.0.0.1", "one.test")
    yield lambda query: loop.call(
        outbound.fetch(
            "GET", f"{url}/?{query}", reach=ONE_HOST, headers={"Authorization": "secret"}
        )
    )
    app.close()


def test_credentials_are_dropped_when_the_origin_changes(site):
    assert site("to=one.test").text == "secret"
    assert site("to=two.test").text == "anonymous"


@pytest.mark.parametrize("host", ["127.0.0.2", "mixed.test"])
def test_every_address_of_a_redirect_is_checked(site, host):
    with pytest.raises(Blocked, match=r"127\.0\.0\.2"):
        site(f"to={host}")


def test_decoded_size_is_capped(site):
    with pytest.raises(OutboundError, match="over"):
        site("bomb")
