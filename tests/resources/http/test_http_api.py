import json
from base64 import b64encode
from types import SimpleNamespace

import pytest
from aiohttp import web

from bots.tools import ToolError, compile_schema
from monstrum.core import yamlfile
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.types.http import openapi
from tests.support.cast import apply, export, make_bot
from tests.support.helpers import WebApp
from tests.support.model import call

KEY = "shop-key-0123456789"
DOCUMENT = """
openapi: 3.0.3
servers: [{url: "https://ignored.test"}]
paths:
  /orders/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getOrder
      summary: Read an order.
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: rest, in: query, schema: {type: object}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
      responses: {200: {description: ok}}
    put:
      operationId: putOrder
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}
    delete: {}
  /orders/export: {get: {operationId: exportAll}}
  /orders/{id}/card: {get: {operationId: getCard}}
  /notes:
    post:
      operationId: addNote
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {properties: {text: {type: string}}}}
  /files:
    post:
      operationId: upload
      requestBody: {required: true, content: {multipart/form-data: {}}}
    get: {operationId: remote, parameters: [{$ref: "other.yaml#/P"}]}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Order:
      allOf:
        - {properties: {id: {type: integer}, made: {type: string, readOnly: true}}, required: [made]}
        - required: [shop]
          properties:
            shop: {type: string}
            total: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
            part: {$ref: "#/components/schemas/Part"}
    Part: {type: object, properties: {parts: {type: array, items: {$ref: "#/components/schemas/Part"}}}}
"""


@pytest.fixture
def shop():
    async def serve(request):
        if request.path == "/openapi.json":
            state.document_keys.append(request.headers.get("Authorization"))
            return web.json_response(state.document)
        state.seen.append((request.method, request.raw_path, await request.text()))
        state.headers.append(request.headers)
        if request.path.endswith("/moved"):
            raise web.HTTPFound("/v2/admin")
        if request.path.endswith("/gone"):
            return web.Response(status=404, text="No such order")
        return web.Response(text=f"ok {request.headers.get('Authorization', request.query_string)}")

    def configure(**config):
        config = {"base_url": f"{app.url}/v2/", "document_url": f"{app.url}/openapi.json", **config}
        credentials = [{"name": "key", "secret": {"api_key": KEY}}]
        apply(
            {
                "resources": [
                    {"name": "shop", "type": "http", "config": config, "credentials": credentials}
                ]
            }
        )

    routes = web.Application()
    routes.router.add_route("*", "/{any:.*}", serve)
    app = WebApp(routes)
    state = SimpleNamespace(
        seen=[], headers=[], document_keys=[], document=yamlfile.load(DOCUMENT), configure=configure
    )
    state.url = app.url
    configure()
    yield state
    app.close()


def bound(*operations, **binding):
    return make_bot(bindings=[{"resource": "shop", "operations": [*operations], **binding}])


def test_each_argument_lands_in_its_own_place(owner, model, shop):
    given = {"tag": ["a&b", "c"], "ids": [1, 2], "filter": {"paid": True}, "X-Trace": "t1"}
    model.script(
        call("getOrder", id="7/x?y=1#z", **given),
        call("putOrder", id="7", body_id=8, shop="é", total=None, part={"parts": [{}]}),
        call("addNote", text="a&b=c"),
    )
    pins = {"arguments": {"getOrder": {"id": {"pattern": "^7"}}}}
    owner.ask(bound("getOrder", "putOrder", "addNote", approval="never", scope=pins))
    get, put, post = shop.seen
    assert get[1] == "/v2/orders/7%2Fx%3Fy%3D1%23z?tag=a%26b&tag=c&ids=1,2&filter%5Bpaid%5D=true"
    assert shop.headers[0]["X-Trace"] == "t1"
    assert put[:2] == ("PUT", "/v2/orders/7")
    assert json.loads(put[2]) == {"id": 8, "shop": "é", "total": None, "part": {"parts": [{}]}}
    assert post == ("POST", "/v2/notes", "text=a%26b%3Dc")
    assert len(model.tools()) == 3


def test_no_argument_leaves_its_operation_or_its_rule(owner, model, shop):
    pins = {"arguments": {"putOrder": {"shop": {"enum": ["north"]}}}}
    model.script(
        [
            *(call("getOrder", id=text) for text in ("..", "", "a/../../admin", "%2e%2e", "..;")),
            *(call("getOrder", id=text) for text in ("7/card", "7%2Fcard", "Export")),
            call("getOrder", id="1", rest={"TAG[]": "x"}),
            call("getOrder", id="1", **{"X-Trace": "a\r\nHost: b"}),
            call("getOrder", id="1", Authorization="Bearer mine"),
            call("putOrder", id="1", shop="south"),
            call("putOrder", id="1", shop="north", total=0),
            call("putOrder", id="1", shop="north", admin=True),
            call("shop__delete_orders_id", id="1"),
        ]
    )
    owner.ask(bound("getOrder", "putOrder", scope=pins))
    assert shop.seen == []
    assert [text.partition(":")[0] for text in model.results()] == ["Not sent"] * 10 + [
        "Denied"
    ] * 5


def test_redirects_are_not_followed_and_failures_keep_their_body(owner, model, shop):
    model.script([call("getOrder", id="moved"), call("getOrder", id="gone")])
    owner.ask(bound("getOrder"))
    assert model.results()[0].startswith("HTTP 302\nLocation: /v2/admin")
    assert model.results()[1] == "HTTP 404\nNo such order"
    assert len(shop.seen) == 2


@pytest.mark.parametrize(
    ("auth", "name", "sent"),
    [
        ("bearer", "", f"Bearer {KEY}"),
        ("header", "Authorization", KEY),
        ("query", "key", f"key={KEY}"),
        ("basic", "bots", b64encode(f"bots:{KEY}".encode()).decode()),
    ],
)
def test_key_is_sent_as_chosen_and_never_shown(owner, model, shop, auth, name, sent):
    shop.configure(auth=auth, auth_name=name)
    model.script(call("getOrder", id="1"))
    owner.ask(bound("getOrder"))
    assert sent in f"{shop.seen[0][1]} {shop.headers[0].get('Authorization')}"
    assert "[redacted]" in model.results()[0] and sent[-12:-2] not in model.results()[0]


def test_key_goes_to_the_document_only_on_the_apis_own_origin(shop):
    shop.configure(document_url=f"{shop.url}/openapi.json".replace("127.0.0.1", "localhost"))
    assert shop.document_keys == [f"Bearer {KEY}", None]


def test_operation_that_now_goes_elsewhere_is_hidden_until_reviewed(owner, model, shop):
    bot = bound("addNote", "getOrder")
    shop.document["paths"]["/admin"] = shop.document["paths"].pop("/notes")
    shop.configure()
    owner.ask(bot)
    assert model.tools() == ["shop__getOrder"]


def test_only_unusable_operations_are_disabled(owner, shop):
    tools = {tool["name"]: tool for tool in Resource.objects.get().discovered}
    assert {name for name in tools if tools[name]["state"] == "broken"} == {"upload", "remote"}
    assert "another file" in tools["remote"]["description"]
    assert [name for name in tools if tools[name]["read_only_hint"]] == [
        "getOrder",
        "exportAll",
        "getCard",
    ]
    assert "Operations: 8" in owner.api.post("/api/v1/resources/shop/test/").json()["detail"]


def test_pasted_document_as_people_save_it_is_the_same_document(model, shop):
    bound("getOrder")
    shop.configure(document_url="", document="\ufeff" + DOCUMENT.replace("\n", "\r\n"))
    assert {tool["state"] for tool in Resource.objects.get().discovered} == {"ready", "broken"}
    assert apply(export()).changes == []


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('{"swagger": "2.0"}', "Swagger 2"),
        ('{"openapi": ', "not valid JSON"),
        ("openapi: 3.1.0\npaths: []", "no operations"),
        ("a: [", "not valid YAML"),
    ],
)
def test_bad_document_names_the_cause(shop, document, cause):
    with pytest.raises(Invalid, match=cause):
        shop.configure(document_url="", document=document)


def test_too_many_operations_are_refused():
    paths = {f"/p{number}": {"get": {}} for number in range(openapi.MAX_OPERATIONS + 1)}
    with pytest.raises(ToolError, match="more than 2,000"):
        openapi.operations(json.dumps({"openapi": "3.1.0", "paths": paths}))


def test_monstrums_own_api_works_through_its_own_document(owner, model, server):
    config = {"base_url": server, "document_url": f"{server}/api/schema/"}
    credentials = [{"name": "key", "secret": {"api_key": owner.token}}]
    apply(
        {
            "resources": [
                {"name": "shop", "type": "http", "config": config, "credentials": credentials}
            ]
        }
    )
    tools = Resource.objects.get().discovered
    usable = [tool for tool in tools if "multipart" not in tool["description"]]
    assert [t["name"] for t in usable if t["state"] != "ready"] == []
    assert all(compile_schema(tool["schema"]) for tool in usable)
    routes = {(t["extra"]["method"], t["extra"]["path"]): t["name"] for t in tools if "extra" in t}
    rename = routes["PATCH", "/api/v1/bots/{slug}/"]
    model.script(call(rename, slug="ops", description="Changed by a tool."))
    owner.ask(bot := bound(rename))
    bot.refresh_from_db()
    assert bot.description == "Changed by a tool."
