"""Walks every page, API route, endpoint and socket as four people. See `tests/routes`."""

import importlib
import pkgutil
import re
from contextlib import contextmanager, nullcontext

import aiohttp
import pytest
from django.conf import settings
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, resolve, reverse
from playwright.sync_api import expect
from rest_framework.test import APIClient

from monstrum.audit.models import Entry
from monstrum.core import loop
from monstrum.core.plugins import from_apps
from tests import routes
from tests.routes import ANYONE, MANAGER, MEMBER, OURS, PRIVATE, SECRET, SUPERUSER
from tests.support.browser import assert_accessible

# Apps are staged from the lowest layer up, so each finds what those below it made.
_APPS = [app.rpartition(".")[2] for app in settings.PROJECT_APPS]
TABLES = [
    importlib.import_module(f"{routes.__name__}.{name}")
    for name in sorted((m.name for m in pkgutil.iter_modules(routes.__path__)), key=_APPS.index)
]
KNOWN = {
    name: route for table in TABLES for key, route in table.ROUTES.items() for name in key.split()
}
RANKS = {"anonymous": ANYONE, "outsider": MANAGER, "viewer": MEMBER, "owner": SUPERUSER}
UNSEEN = {
    "anonymous": [OURS, PRIVATE, SECRET],
    "outsider": [OURS, PRIVATE, SECRET],
    "viewer": [PRIVATE, SECRET],
    "owner": [SECRET],
}
REFUSALS = {401, 403, 404}


def views(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(each, "url_patterns"):
            yield from views(each.url_patterns, f"{each.namespace}:" if each.namespace else prefix)
        else:
            yield prefix + (each.name or str(each.pattern)), each.callback


def patterns(*kinds):
    return [str(r.pattern) for kind in kinds for app in from_apps("routing", kind) for r in app]


def test_every_route_is_in_a_table():
    served = [*(name for name, _ in views()), *patterns("endpoints", "sockets", "open_sockets")]
    unknown, gone = set(served) - set(KNOWN), set(KNOWN) - set(served)
    assert not unknown, f"Say in tests/routes/<app>.py who may reach: {' '.join(sorted(unknown))}"
    assert not gone, f"These are no longer served: {' '.join(sorted(gone))}"
    assert len(served) == len(set(served)), "Two routes share a name."


def address(name, scene):
    route = KNOWN[name]
    return route.path.format(**scene) or reverse(name, args=[scene[k] for k in route.args.split()])


class Walk:
    def __init__(self, server, people):
        self.server, self.people, self.faults, self.count = server, people, [], 0
        self.browser = Client(raise_request_exception=False)
        self.script = APIClient(raise_request_exception=False)

    def visits(self, name, scene, method):
        """Who asks, in which scene, and whether they are to be let in."""
        route = KNOWN[name]
        needed = route.read if method == "GET" or route.write is None else route.write
        sent = repr([route.path, route.body if method != "GET" else ""])
        keys = [*route.args.split(), *re.findall(r"{(\w+)}", sent)]
        ours = bool(keys) if route.ours is None else route.ours
        for who, rank in RANKS.items():
            foreign = who == "outsider" and ours and needed != ANYONE
            yield who, scene, rank >= needed and not foreign
        if "bot" in keys:
            yield "viewer", {**scene, "bot": scene["restricted_bot"]}, False

    def walk(self, name, scene, methods, ask):
        route, answered = KNOWN[name], False
        for method in methods:
            for who, keys, allowed in self.visits(name, scene, method):
                path = address(name, keys)
                body = filled(route.body, keys) if method != "GET" else {}
                status, text = ask(who, method, path, body)
                self.count += 1
                answered |= status != 405
                label = f"{name}: {method} {path} as {who} gave {status}"
                # A body that names what someone cannot see is bad input, like one that names nothing.
                refused = status in REFUSALS or (status == 400 and body != route.body)
                if status >= 500 or (status != 405 and allowed == refused):
                    self.faults.append(f"{label}; should be {'let in' if allowed else 'refused'}")
                # An address with a key in it shows its object to whoever holds the key.
                unseen = set(UNSEEN[who]) - (
                    {OURS} if route.read == ANYONE and route.args else set()
                )
                text = text.replace(path, "").lower()
                self.faults += [f"{label} and showed {word}" for word in unseen if word in text]
        if not answered:
            self.faults.append(f"{name}: no method was answered")

    def credentials(self, who):
        person = self.people.get(who)
        return {"Authorization": f"Bearer {person.token}"} if person else {}

    def cookies(self, who):
        person, name = self.people.get(who), settings.SESSION_COOKIE_NAME
        return {"Cookie": f"{name}={person.client.cookies[name].value}"} if person else {}

    def page(self, who, method, path, body):
        return self.in_process(self.browser, self.cookies(who), who, method, path, body)

    def api(self, who, method, path, body):
        self.script.default_format = (
            "multipart" if KNOWN[resolve(path).view_name].upload else "json"
        )
        return self.in_process(self.script, self.credentials(who), who, method, path, body)

    def in_process(self, client, headers, who, method, path, body):
        client.cookies.clear()
        with nullcontext() if KNOWN[resolve(path).view_name].lasting else undone():
            entries = Entry.objects.count()
            response = getattr(client, method.lower())(path, body, headers=headers)
            text, status = b"".join(response).decode(errors="replace"), response.status_code
            if who == "anonymous" and response.get("Location", "").startswith("/accounts/login/?"):
                status = 401
            if response.exc_info:
                self.faults.append(f"{method} {path} raised {response.exc_info[1]!r}")
            if status in REFUSALS and Entry.objects.count() != entries:
                self.faults.append(f"{method} {path} refused {who} after acting")
        return status, text

    def endpoint(self, who, method, path, body):
        headers = {**self.credentials(who), "Accept": "application/json, text/event-stream"}

        async def send():
            async with aiohttp.request(
                method, self.server + path, headers=headers, json=body or None
            ) as response:
                return response.status, await response.text()

        return loop.call(send())

    def socket(self, who, method, path, body):
        headers = {**self.credentials(who), **self.cookies(who), "Origin": self.server}

        async def send():
            async with aiohttp.ClientSession(headers=headers) as session:
                try:
                    async with session.ws_connect(self.server + path) as socket:
                        await socket.send_json(
                            {}
                        )  # One that is let in hears what is wrong with this.
                        first = await socket.receive(60)
                except aiohttp.WSServerHandshakeError as refusal:
                    return refusal.status, ""
            return (200, first.data) if first.type == aiohttp.WSMsgType.TEXT else (403, "")

        return loop.call(send())


@contextmanager
def undone():
    """The owner really deletes and revokes things, which the next request still needs."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def filled(value, scene):
    if isinstance(value, dict):
        return {key: filled(item, scene) for key, item in value.items()}
    return value.format(**scene) if isinstance(value, str) else value


@pytest.fixture
def scene(server, owner, teammate, outsider, model_server, sshd, tracker_server):
    staged = {"owner": owner, "model": model_server, "sshd": sshd, "tracker": tracker_server}
    for table in TABLES:
        getattr(table, "stage", lambda scene: None)(staged)
    return staged


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume asynchronous")
@pytest.mark.timeout(600)
def test_each_route_lets_in_and_shows_only_what_it_should(server, scene, owner, teammate, outsider):
    walk = Walk(server, {"owner": owner, "viewer": teammate, "outsider": outsider})
    for who in walk.people:
        assert walk.credentials(who) and walk.cookies(who)  # Made now, so that they are kept.

    for name, view in views():
        if actions := getattr(view, "actions", None):
            served = view.initkwargs.get("http_method_names", view.cls.http_method_names)
            methods = [
                method.upper() for method in actions if method in served and method != "head"
            ]
            walk.walk(name, scene, methods, walk.api)
        else:
            walk.walk(name, scene, ["GET", "POST"], walk.page)
    for pattern in patterns("endpoints"):
        walk.walk(pattern, scene, ["POST" if KNOWN[pattern].body else "GET"], walk.endpoint)
    for pattern in patterns("sockets", "open_sockets"):
        walk.walk(pattern, scene, ["GET"], walk.socket)
    if walk.faults:
        pytest.fail("\n".join(walk.faults), pytrace=False)
    assert walk.count >= 4 * len(KNOWN)


@pytest.mark.timeout(900)
def test_axe_finds_no_serious_fault_on_any_page(scene, owner, browse):
    """A page is whatever answers GET with a whole document, the owner's or else a visitor's."""
    tabs, faults, seen = [browse(owner), browse()], [], set()
    for name, view in views():
        if hasattr(view, "actions"):
            continue
        path = address(name, scene)
        for page in tabs:
            answer = page.request.get(path, max_redirects=0)
            if answer.ok and answer.body().lstrip().lower().startswith(b"<!doctype html"):
                page.goto(path)
                expect(page.locator(".htmx-request")).to_have_count(0)
                try:
                    assert_accessible(page)
                except AssertionError as fault:  # One run names every page that needs mending.
                    faults.append(fault)
                seen.add(name)
                break
    if faults:
        pytest.fail("\n".join(map(str, faults)), pytrace=False)
    assert {"account_login", "bots", "bot-settings", "chat", "embed", "shared"} <= seen
