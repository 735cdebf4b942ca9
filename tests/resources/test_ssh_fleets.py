import pytest

from monstrum.core.errors import Invalid
from tests.support.cast import apply, entries, export, make_bot
from tests.support.helpers import free_port
from tests.support.model import call
from tests.support.sshd import Sshd

URL = "/api/v1/resources/web1/"


@pytest.fixture(scope="module")
def second(sshd, tmp_path_factory):
    """Another server, with a host key of its own, that takes the same credential."""
    import asyncssh

    server = Sshd(folder := tmp_path_factory.mktemp("second"))
    asyncssh.import_private_key(sshd.private_key).write_public_key(folder / "authorized")
    yield server
    server.close()


def member(server, name="web2", **more):
    return {
        "name": name,
        "host": "127.0.0.1",
        "port": server.port,
        "host_key": server.host_key,
        **more,
    }


def where(**host):
    return call("ssh_execute", command="printenv SSH_CONNECTION", **host)


def bound(**scope):
    rules = {"commands": ["printenv SSH_CONNECTION"], **scope}
    return make_bot(bindings=[{"resource": "web1", "scope": rules}])


def test_hosts_are_chosen_by_name_and_narrowed_by_rules(owner, model, sshd, second):
    apply({"resources": [sshd.resource(more_hosts=[member(second)])]})
    model.script([where(), where(host=" WEB2"), where(host="127.0.0.1"), where(host="web3")])
    owner.ask(bound())
    first, other, ambiguous, unknown = model.results()
    assert (first.split()[-1], other.split()[-1]) == (str(sshd.port), str(second.port))
    assert "several hosts" in ambiguous
    assert "Name one of: web1, web2" in unknown
    model.script([where(), where(host="web2")])
    task = owner.ask(bound(hosts=["web2"]))
    assert "No host rule allows web1" in entries(task, "tool.denied")[0]["reason"]
    assert len(entries(task, "tool.allowed")) == 1
    assert apply(export()).changes == []


def test_scan_pins_the_jump_host_first_and_then_what_is_behind_it(owner, model, sshd, second):
    jump = {"host": "127.0.0.1", "port": second.port}
    apply({"resources": [sshd.resource(host="localhost", host_key="", jump=jump)]})
    assert "Confirm the host key" in owner.api.get(URL).json()["health"]["detail"]
    for server, states in ((second, ["new", "failed"]), (sshd, ["pinned", "new"])):
        hosts = owner.api.post(URL + "scan/").json()["hosts"]
        assert [each["state"] for each in hosts] == states
        found = hosts[states.index("new")]
        assert found["fingerprint"] == server.fingerprint
        owner.api.post(URL + "pin/", {"keys": {found["place"]: found["host_key"]}})
    model.script(where())
    owner.ask(bound())
    assert model.results()[0].split()[-1] == str(sshd.port)

    apply({"resources": [sshd.resource(jump={**jump, "host_key": sshd.host_key})]})
    model.script(where())
    owner.ask(bound())
    assert f"{second.port} is not the pinned one" in model.results()[0]
    assert owner.api.post(URL + "scan/").json()["hosts"][0]["state"] == "changed"


def test_connection_test_names_each_failing_host_and_is_remembered(owner, sshd, second):
    members = [member(second), member(second, "gone", port=free_port())]
    apply({"resources": [sshd.resource(more_hosts=members)]})
    assert "1 of 3 hosts failed.\ngone:" in owner.api.post(URL + "test/").json()["detail"]
    assert owner.api.get(URL).json()["health"]["state"] == "failed"
    owner.api.patch(URL, {"config": sshd.resource(more_hosts=members[:1])["config"]})
    assert owner.api.post(URL + "test/").status_code == 200
    assert owner.api.get(URL).json()["health"]["state"] == "ok"


def test_a_new_host_jump_host_or_key_needs_the_credential_again(owner, web1, second):
    jump = {"host": "127.0.0.1", "port": second.port}
    for change in ({"more_hosts": [member(second)]}, {"jump": jump}, {"host_key": ""}):
        refused = owner.api.patch(URL, {"config": web1.resource(**change)["config"]})
        assert "enter the credential again" in str(refused.json())
    swap = {"keys": {f"127.0.0.1:{web1.port}": second.host_key}}
    assert "enter the credential again" in str(owner.api.post(URL + "pin/", swap).json())
    with pytest.raises(Invalid, match="web2 is listed twice"):
        apply({"resources": [web1.resource(more_hosts=[member(second), member(second, "WEB2")])]})


def test_each_binding_uses_its_own_credential(owner, model, web1):
    added = owner.api.post(URL + "credentials/", {"name": "old", "secret": {"password": "nope"}})
    assert added.json() == {
        "name": "old",
        "keys": ["password"],
        "connected": False,
        "reconnect": False,
    }
    assert "taken" in str(owner.api.post(URL + "credentials/", {"name": "OLD"}).json())
    assert "secret" in owner.api.post(URL + "credentials/", {"name": "empty"}).json()
    assert "rejected" in owner.api.post(URL + "credentials/old/test/").json()["detail"]
    with pytest.raises(Invalid, match="Choose one of: key, old"):
        bound()
    bot = make_bot(
        bindings=[
            {"resource": "web1", "credential": name, "scope": {"commands": [command]}}
            for name, command in (("key", "echo hi"), ("old", "pwd"))
        ]
    )
    model.script([call("ssh_execute", command=command) for command in ("echo hi", "pwd")])
    owner.ask(bot)
    assert model.results()[0] == "hi\n"
    assert "rejected the credential" in model.results()[1]
    assert "used by Ops" in owner.api.delete(URL + "credentials/old/").json()["detail"]
    users = owner.api.get(URL + "users/").json()["results"]
    assert [(each["bot"], each["credential"]) for each in users] == [("ops", "key"), ("ops", "old")]
