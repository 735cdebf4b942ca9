"""The product as it is deployed: from a built wheel, and behind a real nginx with TLS."""

import subprocess
import sys
import zipfile

from playwright.sync_api import expect

from tests.support.cast import PASSWORD
from tests.support.database import ROOT
from tests.support.helpers import eventually, free_port, listening, program


def test_wheel_behind_nginx_serves_pages_forms_and_sockets(
    installation, browse, model_server, tmp_path
):
    nginx, port = program("nginx"), free_port()
    subprocess.run(
        [program("uv"), "build", "-q", "--wheel", "-p", sys.executable, "-o", tmp_path, ROOT],
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    installation.env.update(
        PYTHONPATH=str(tmp_path / "site"), MONSTRUM_PUBLIC_URL=f"https://localhost:{port}"
    )
    assert str(tmp_path / "site") in installation.run("findstatic", "core/theme.css").stdout
    installation.run("check", "--deploy", "--fail-level", "WARNING")

    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    )
    subprocess.run(
        [program("openssl"), *certificate.split()], cwd=tmp_path, check=True, capture_output=True
    )
    location = (ROOT / "deploy/nginx.conf").read_text().replace(":8000", f":{installation.port}")
    folders = "".join(
        f"{kind}_temp_path {tmp_path};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders}"
        f"server {{ listen 127.0.0.1:{port} ssl; "
        f"ssl_certificate cert.pem; ssl_certificate_key key.pem;\n{location} }} }}"
    )
    installation.processes.append(
        subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    )
    eventually(lambda: listening(port))
    installation.sign_up()
    installation.apply({"providers": [model_server.provider], "bots": [{"name": "Ops"}]})
    installation.up()

    page = browse(base_url=f"https://localhost:{port}", ignore_https_errors=True)
    assert "max-age" in page.goto("/bots/ops/").headers["strict-transport-security"]
    page.get_by_label("Username or email").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in", exact=True).click()
    page.get_by_label("Message", exact=True).fill("hi")
    page.keyboard.press("Enter")
    expect(page.locator(".prose", has_text="Done.")).to_be_visible()
    assert all(cookie["secure"] for cookie in page.context.cookies())
