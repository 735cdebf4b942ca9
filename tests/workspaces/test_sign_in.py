import base64
import re
import time

import requests
from allauth.mfa.models import Authenticator
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client
from playwright.sync_api import expect

from monstrum.audit.models import Entry
from tests.support.browser import assert_accessible, shot
from tests.support.cast import PASSWORD
from tests.support.helpers import free_port


def sign_in(password=PASSWORD, login="teammate"):
    return Client().post("/accounts/login/", {"login": login, "password": password}, follow=True)


def test_sign_ins_are_audited_without_what_was_typed(teammate):
    sign_in("a wrong guess")
    sign_in("x", login="my password typed as a name")
    sign_in()
    noted = Entry.objects.filter(action__startswith="user.").order_by("id")
    assert [(e.action, e.target, e.data) for e in noted] == [
        ("user.sign_in_failed", "teammate", {"address": "127.0.0.1"}),
        ("user.signed_in", "teammate", {"address": "127.0.0.1"}),
    ]


def test_failed_sign_ins_are_counted_across_processes(installation):
    installation.sign_up()
    ports = [free_port(), free_port()]
    for port in ports:
        installation.spawn("web", "--port", str(port), until="is ready")

    def attempt(port, password):
        with requests.Session() as session:
            url = f"http://127.0.0.1:{port}/accounts/login/"
            token = re.search('csrfmiddlewaretoken" value="(.+?)"', session.get(url).text)[1]
            form = {"login": "admin", "password": password, "csrfmiddlewaretoken": token}
            return session.post(url, form).text

    for number in range(5):
        assert "not correct" in attempt(ports[number % 2], "wrong")
    assert "Too many failed" in attempt(ports[1], PASSWORD)


def test_changing_the_password_ends_other_sessions(teammate):
    other = Client()
    other.force_login(teammate.user)
    form = {"password1": "another long phrase", "password2": "another long phrase"}
    url = "/accounts/password/change/"
    assert teammate.client.post(url, {**form, "oldpassword": "wrong"}).status_code == 200
    assert teammate.client.post(url, {**form, "oldpassword": PASSWORD}).url == "/account/"
    assert other.get("/bots/").status_code == 302
    assert sign_in("another long phrase").wsgi_request.user == teammate.user
    assert Entry.objects.filter(action="user.password_changed").count() == 1


def test_second_factor_from_set_up_to_reset(owner, teammate, browse):
    page = browse(teammate)
    page.goto("/account/")
    page.get_by_role("link", name="Set up").click()
    page.get_by_label("Password").fill(PASSWORD)
    assert_accessible(page)
    page.get_by_role("button", name="Confirm").click()
    key = page.locator("#totp-key").inner_text()
    app = TOTP(base64.b32decode(key), 6, SHA1(), 30)
    page.get_by_label("Authenticator code").fill(app.generate(time.time()).decode())
    assert_accessible(page)
    shot(page, "totp")
    page.get_by_role("button", name="Activate").click()
    expect(page.get_by_role("heading", name="Recovery codes")).to_be_visible()
    recovery = page.locator("pre").inner_text().split()
    assert len(recovery) == 10 and key not in repr([*Authenticator.objects.values()])
    assert_accessible(page)

    def with_code(code):
        asked = sign_in()
        assert not asked.wsgi_request.user.is_authenticated
        answered = asked.client.post("/accounts/2fa/authenticate/", {"code": code}, follow=True)
        return answered.wsgi_request.user.is_authenticated

    code = app.generate(time.time() + 30).decode()
    assert [with_code(each) for each in ("1", code, code, recovery[0])] == [0, 1, 0, 1]
    assert owner.api.delete("/api/v1/users/teammate/second-factor/").status_code == 204
    assert sign_in().wsgi_request.user.is_authenticated
