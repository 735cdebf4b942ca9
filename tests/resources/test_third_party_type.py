import subprocess
import sys
from pathlib import Path

from aiohttp import web

from tests.support.helpers import WebApp, eventually, program
from tests.support.model import call

EXAMPLE = Path(__file__).parents[2] / "examples" / "monstrum-ntfy"


def test_installed_package_adds_a_type_behind_the_guardian(installation, model_server, tmp_path):
    published = []

    async def publish(request):
        published.append(await request.json())
        return web.Response(text=f"accepted {request.headers['Authorization']}")

    routes = web.Application()
    routes.router.add_post("/", publish)
    server, site = WebApp(routes), tmp_path / "site"
    install = ["pip", "install", "-q", "--python", sys.executable, "--target", site, EXAMPLE]
    subprocess.run([program("uv"), *install], check=True)
    installation.env["PYTHONPATH"] = str(site)
    resource = {
        "name": "push",
        "type": "ntfy",
        "config": {"url": server.url},
        "credentials": [{"name": "key", "secret": {"token": "tk_0123456789"}}],
    }
    binding = {"resource": "push", "scope": {"arguments": {"publish": {"topic": {"const": "ops"}}}}}
    installation.apply(
        {
            "providers": [model_server.provider],
            "resources": [resource],
            "bots": [{"name": "Ops", "bindings": [binding]}],
        }
    )
    installation.sign_up()
    installation.up()
    model_server.script([call("publish", topic=t, message="hi") for t in ("hr", "ops")])
    task = installation.api("/api/v1/tasks/", {"bot": "ops", "instruction": "Tell them."})
    eventually(lambda: installation.api(f"/api/v1/tasks/{task['id']}/")["output"], 90)
    server.close()
    assert published == [{"topic": "ops", "message": "hi"}]
    denied, sent = model_server.results()
    assert "topic breaks its rule" in denied
    assert sent == "accepted Bearer [redacted]"
