import io
import json
import signal
import urllib.error

import pytest
from aiohttp import web
from django.core.management import CommandError, call_command
from django.test import Client

from monstrum.providers.models import Provider
from tests.support.cast import apply, make_bot
from tests.support.helpers import WebApp, eventually
from tests.support.model import Held, call


def test_metrics_need_their_own_token(owner, bot, settings):
    assert Client().get("/metrics").status_code == 404
    settings.METRICS_TOKEN = "scrape"
    owner.ask(bot)
    assert owner.api.get("/metrics").status_code == 401
    text = Client().get("/metrics", headers={"Authorization": "Bearer scrape"}).content.decode()
    assert 'monstrum_tokens_total{bot="ops",workspace="default"} 110.0' in text


def test_doctor_names_each_problem(model, settings):
    apply({"providers": [{"name": "local", "models": [{"name": "scripted"}]}]})
    make_bot(monthly_budget_usd=1)
    Provider.objects.update(api_key="gone:x:y")
    settings.PUBLIC_URL = "http://bots.example.org"
    with pytest.raises(CommandError):
        call_command("doctor", stdout=(said := io.StringIO()))
    for text in ("not https", "createsuperuser", "cannot be decrypted", "has no price"):
        assert text in said.getvalue()


def test_sigterm_drains_and_the_run_is_traced_and_logged(installation, model_server):
    traces = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    spans = []

    async def collect(request):
        for resource in traces.ExportTraceServiceRequest.FromString(
            await request.read()
        ).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    routes = web.Application()
    routes.router.add_post("/v1/traces", collect)
    collector = WebApp(routes)
    installation.sign_up()
    installation.apply({"providers": [model_server.provider], "bots": [{"name": "Ops"}]})
    installation.env.update(
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        MONSTRUM_LOG_FORMAT="json",
        MONSTRUM_LOG_LEVEL="info",
    )
    process = installation.up()
    assert installation.api("/readyz") == {"status": "ok"}
    model_server.script(call("forbidden"), held := Held("In time."))
    task = installation.api("/api/v1/tasks/", {"bot": "ops", "instruction": "a private question"})
    assert held.reached.wait(60)
    process.send_signal(signal.SIGTERM)

    def unready():
        try:
            installation.api("/readyz")
        except urllib.error.HTTPError as error:
            return error.code == 503

    eventually(unready)
    held.release.set()
    assert process.wait(60) == 0
    collector.close()
    lines = [json.loads(line) for line in process.output().splitlines() if line.startswith("{")]
    assert [line["message"] for line in lines] == [f"Task {task['id']} completed"]
    assert [span.name for span in spans] == [
        "chat scripted",
        "execute_tool forbidden",
        "chat scripted",
        "invoke_agent Ops",
    ]
    assert "private" not in str(spans)
