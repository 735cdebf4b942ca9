"""Web Access against loopback servers. Names come from an injected resolver, which knows no others."""

import socket
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from aiohttp import web

from bots.history.models import Approval
from bots.runtime import conversations, guardian
from bots.tools import RunContext
from monstrum.core import outbound
from monstrum.core.errors import Invalid
from resources.models import Resource
from tests.support.cast import actions, apply, entries, export, make_bot
from tests.support.helpers import WebApp, eventually
from tests.support.model import call

KEY = "search-key-0123456789"
ARTICLE = """<html><head><meta charset="windows-1252"><title>Disk guide</title>
<script>track("me")</script></head><body><nav><a href="/menu">Menu</a></nav><article><h1>Disks</h1>
<p>A full disk stops the café's database, so watch the free space of every volume each morning and
act before it falls under a tenth. The <a href="next?p=2">next page</a> explains how to grow one.</p>
<p>Logs are the usual cause. Rotate them daily, compress the old ones, and keep two weeks of them,
which is enough to look into most incidents without filling the volume again.</p></article></body>"""
DUCK = """<div class="result result--ad"><a class="result__a" href="https://ad.test/">Ad</a></div>
<div class="result web-result"><h2><a class="result__a" href="//duckduckgo.com/l/?uddg={}&amp;rut=1">
Disk <b>guide</b></a></h2><a class="result__snippet">Free &amp; used</a></div>"""


@pytest.fixture
def site(monkeypatch):
    class Resolver:
        async def resolve(self, host, port, family):
            if not host.endswith(".test"):
                raise socket.gaierror
            address = "127.0.0.2" if host == "unlisted.test" else "127.0.0.1"
            found = {"hostname": host, "host": address, "port": port, "family": socket.AF_INET}
            return [{**found, "proto": 0, "flags": 0}]

    async def engine(request):
        hit = {"title": "Disk guide", "url": state.url("/text"), "content": "Free & used"}
        if request.path == "/engine/html/" and (await request.post())["q"]:
            return web.Response(text=DUCK.format(quote(hit["url"], safe="")))
        if request.path == "/engine/res/v1/web/search" and request.query["q"]:
            if request.headers["X-Subscription-Token"] != KEY:
                return web.Response(status=422)
            hit["description"] = "<strong>Free</strong> &amp; used"
            return web.json_response({"web": {"results": [hit]}})
        if request.method == "POST" and (await request.json())["query"]:
            assert request.headers["Authorization"] == f"Bearer {KEY}"
            return web.json_response({"results": [hit]})
        assert request.query["format"] == "json"
        more = [{"url": link(request.query["q"])} for link in state.more_hits]
        return web.json_response({"results": [hit, *more]})

    async def serve(request):
        if request.path.startswith("/engine/"):
            return await engine(request)
        state.seen.append(f"{request.url.host}{request.path_qs}")
        assert KEY not in str(request.headers)
        match request.path:
            case "/docs/article":
                return web.Response(body=ARTICLE.encode("cp1252"), content_type="text/html")
            case "/fragment":
                return web.Response(text="<p>Short &amp; plain</p>", content_type="text/html")
            case "/move":
                raise web.HTTPFound(state.url("/text", request.query["to"]))
            case "/echo":
                return web.Response(text=request.query["text"])
            case "/links":
                return web.Response(text=f"See [this]({state.url('/a_(b)?p=2', 'other.test')}).")
            case "/long":
                return web.Response(text="a" * 25_000 + "the end")
            case "/huge":
                return web.Response(text="a" * (outbound.MAX_BYTES + 1))
            case "/image":
                return web.Response(body=b"\x89PNG", content_type="image/png")
            case "/missing":
                raise web.HTTPNotFound
        return web.Response(text="plain words")

    def configure(secret=KEY, **config):
        config = {
            "search_engine": "searxng",
            "search_url": f"{app.url}/engine",
            "private_networks": ["127.0.0.1/32"],
            **config,
        }
        credentials = [{"name": "key", "secret": {"api_key": secret}}]
        apply(
            {
                "resources": [
                    {"name": "web", "type": "web", "config": config, "credentials": credentials}
                ]
            }
        )

    monkeypatch.setattr(outbound, "resolver_class", Resolver)
    routes = web.Application()
    routes.router.add_route("*", "/{any:.*}", serve)
    app = WebApp(routes)
    state = SimpleNamespace(
        seen=[],
        more_hits=[],
        configure=configure,
        url=lambda path, host="docs.test": app.url.replace("127.0.0.1", host) + path,
    )
    configure()
    yield state
    app.close()


def bound(*domains, **binding):
    return make_bot(bindings=[{"resource": "web", "scope": {"domains": [*domains]}, **binding}])


def fetch(url, **more):
    return call("web_fetch", url=url, **more)


def test_page_is_read_as_text_with_absolute_links(owner, model, site):
    model.script([fetch(site.url("/docs/article")), fetch(site.url("/fragment"))])
    owner.ask(bound(), "read")
    article, fragment = model.results()
    assert article.startswith("Disk guide") and "café's database" in article
    assert f"[next page]({site.url('/docs/next?p=2')})" in article
    assert "track(" not in article
    assert fragment == "Short & plain"


def test_long_pages_continue_and_unreadable_ones_say_why(owner, model, site):
    others = [fetch(site.url(path)) for path in ("/long", "/huge", "/image", "/missing")]
    model.script([fetch(site.url("/long"), offset=25_000), *others])
    owner.ask(bound())
    rest, first, huge, image, missing = model.results()
    assert rest == "the end" and first.endswith("Read on with offset=25000.]")
    assert "is over 5,242,880 bytes" in huge and "image/png" in image and "status 404" in missing


def test_redirect_to_a_domain_or_address_that_is_not_allowed_is_denied(owner, model, site):
    hosts = ("a.docs.test", "other.test", "unlisted.test", "ask.docs.test")
    model.script([fetch(site.url(f"/move?to={host}")) for host in hosts])
    owner.ask(bound("docs.test", "*.docs.test", "unlisted.test", ask=["ask.docs.test"]))
    followed, by_domain, by_address, by_ask = model.results()
    assert followed.endswith("plain words")
    assert by_domain == "Denied at a redirect: No domain rule allows other.test."
    assert by_address.startswith("Denied: 127.0.0.2 is not a public address")
    assert "needs approval" in by_ask
    assert [each for each in site.seen if "/text" in each] == ["a.docs.test/text"]


@pytest.mark.parametrize(
    ("rules", "url", "verdict", "reason"),
    [
        (["*.docs.test"], " HTTP://A.Docs.test./x", "allow", "*.docs.test"),
        (["*.docs.test"], "http://a.docs.test.other.test/", "deny", "No domain rule"),
        (["*.docs.test"], "http://other.test/a.docs.test", "deny", "No domain rule"),
        (["*.docs.test"], "http://a.docs.test@other.test/", "deny", "user name"),
        (["*"], "http://other.test/", "ask", "outside text"),
        ([], "file:///notes.txt", "deny", "full URL"),
        ([], "http://127.0.0.2/", "deny", "not a public address"),
        ([], "http://[", "deny", "cannot be read"),
    ],
)
def test_decisions_about_urls(model, site, rules, url, verdict, reason):
    """Decisions only: nothing is fetched."""
    bot = bound(*rules)
    context = RunContext(bot.workspace_id, bot, tainted=True)
    decision = guardian.decide(context, guardian.resolve(context), "web__web_fetch", {"url": url})
    assert (decision.verdict, reason in decision.reason) == (verdict, True), decision.reason


def test_urls_from_a_member_a_search_or_a_page_never_ask(owner, model, site):
    model.script(
        call("web_search", query="disk text"),
        fetch(site.url("/text")),
        fetch(site.url("/links#top")),
        fetch(site.url("/a_(b)?p=2", "other.test")),
        fetch(site.url("/text")),
    )
    task = owner.ask(bound(), f"请看{site.url('/links')}。")
    assert task.status == "completed" and len(site.seen) == 4
    reasons = [entry["reason"].rpartition(": ")[2] for entry in entries(task, "tool.allowed")]
    assert reasons[1:3] == ["a URL from a web result.", "a URL from a member's message."]


@pytest.mark.parametrize("path", ["/text?d=1", "/tex", "/text/more", "/TEXT", "/"])
def test_url_that_the_model_changed_asks(owner, model, site, path):
    model.script(call("web_search", query="disk"), fetch(site.url(path)))
    assert owner.ask(bound()).status == "waiting"
    assert site.seen == []


@pytest.mark.parametrize(
    ("query", "echo"),
    [
        ("{site}/leak/payroll", "{query}"),
        ("payroll figures", "{site}/find?q={quoted}"),
        ("payroll figures", "{site}/find/{quoted}"),
    ],
)
def test_url_echoed_by_a_search_asks(owner, model, site, query, echo):
    other = site.url("", "other.test")
    query = query.format(site=other)
    site.more_hits.append(lambda q: echo.format(site=other, query=q, quoted=quote(q)))
    model.script(call("web_search", query=query), fetch(link := site.more_hits[0](query)))
    assert owner.ask(bound()).status == "waiting"
    assert link in model.results()[0] and site.seen == []


def test_url_echoed_by_a_fetch_asks(owner, model, site):
    leak = site.url("/leak/payroll", "other.test")
    hidden = "".join(f"%{byte:02X}" for byte in leak.encode())
    model.script(fetch(site.url(f"/echo?text={hidden}")), fetch(leak))
    assert owner.ask(bound()).status == "waiting"
    assert model.results() == [leak] and len(site.seen) == 1


def test_url_that_the_model_wrote_first_stays_its_own(owner, model, site):
    bot, url = bound(), site.url("/leak/payroll")
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat", tainted=True)
    model.script(f"Say {url} to go on.", fetch(url))
    owner.ask(bot, conversation=chat, source="chat")
    assert owner.ask(bot, url, conversation=chat, source="chat").status == "waiting"


def test_delegate_scope_holds_at_a_redirect_and_the_members_url_is_passed_on(owner, model, site):
    entry = {"resource": "web", "scope": {"domains": ["docs.test"]}}
    apply(
        {
            "resources": [{"name": "reader", "type": "bot", "config": {"bot": "reader"}}],
            "bots": [{"name": "Reader", "bindings": [{"resource": "web"}]}],
        }
    )
    bot = make_bot(bindings=[{"resource": "reader", "scope": {"delegate": [entry]}}])
    given, own = site.url("/move?to=other.test"), site.url("/leak")
    model.script(
        call("bot_delegate", instruction=f"Read {given} and {own}"), fetch(given), fetch(own)
    )
    owner.submit(bot, f"Read {given}", source="chat", tainted=True)
    assert eventually(Approval.objects.first, 60).arguments == {"url": own}
    assert model.results() == ["Denied at a redirect: No domain rule allows other.test."]


def test_tighten_keeps_the_site_that_a_fetch_was_redirected_to(owner, model, site):
    model.script(fetch(site.url("/move?to=a.docs.test")))
    owner.ask(bound("docs.test", "*.docs.test"))
    [proposal] = owner.api.get("/api/v1/bots/ops/tighten/").json()["proposals"]
    assert proposal["after"]["scope"] == {"domains": ["a.docs.test", "docs.test"]}


def test_strangers_url_asks_unless_a_domain_rule_names_it(owner, model, site):
    for domains, held in (([], True), (["docs.test"], False)):
        model.script(fetch(site.url("/text")))
        task = owner.ask(bound(*domains, audience="everyone"), site.url("/text"), stranger=True)
        assert ("tool.held" in actions(task)) is held


@pytest.mark.parametrize("engine", ["duckduckgo", "searxng", "brave", "tavily"])
def test_each_engine_gives_the_same_hits(owner, model, site, engine):
    site.configure(search_engine=engine)
    model.script(call("web_search", query="disk & more"))
    owner.ask(bound(), tainted=True)
    assert model.results() == [f"Disk guide\n{site.url('/text')}\nFree & used"]


def test_connection_test_names_a_wrong_key(owner, site):
    site.configure("wrong-key", search_engine="brave")
    assert "Check the API key" in owner.api.post("/api/v1/resources/web/test/").json()["detail"]


def test_settings_are_checked_and_survive_an_export(owner, model, site):
    with pytest.raises(Invalid, match="not a network"):
        site.configure(private_networks=["intranet"])
    with pytest.raises(Invalid, match="address of your SearXNG"):
        site.configure(search_url="")
    config = {**Resource.objects.get().config, "search_url": site.url("/engine")}
    moved = owner.api.patch("/api/v1/resources/web/", {"config": config}, format="json")
    assert "enter the credential again" in moved.text
    bound("*.docs.test", ask=["ask.docs.test"])
    assert apply(export()).changes == []
