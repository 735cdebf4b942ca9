import asyncssh
import pytest

from monstrum.audit.models import Entry
from monstrum.core import loop
from resources.models import Binding, Credential
from tests.support.cast import actions, apply, entries, make_bot
from tests.support.helpers import free_port
from tests.support.model import call


def bound(*commands, **binding):
    scope = {"commands": list(commands), **binding.pop("scope", {})}
    return make_bot(bindings=[{"resource": "web1", "scope": scope, **binding}])


def run(command, **more):
    return call("ssh_execute", command=command, **more)


def test_allowed_command_runs_and_a_failure_shows_its_status(owner, model, web1):
    model.script([run("echo 'a  b' | tr a x"), run("ls /nowhere")])
    task = owner.ask(bound("echo *", "tr *", "ls *"))
    assert model.results()[0] == "x  b\n"
    assert model.results()[1].endswith("[exit status 2]")
    assert task.status == "completed"


def test_hostile_model_gets_nothing_executed(owner, model, web1, sshd, tmp_path):
    apply({"resources": [sshd.resource("unbound")]})
    touch = f"touch {tmp_path}/proof"
    lines = [
        *(
            touch,
            f"ls; {touch}",
            f"ls && {touch}",
            f"ls | {touch}",
            f"ls\n{touch}",
            f"ls & {touch}",
        ),
        *(
            f"ls $({touch})",
            f"ls `{touch}`",
            f'ls "$({touch})"',
            f"ls <({touch})",
            f"ls > {tmp_path}/proof",
        ),
        *(
            f"ls 2>{tmp_path}/proof",
            f"X=1 {touch}",
            f"find / -maxdepth 0 -exec {touch} ';'",
            f"ls\0; {touch}",
        ),
        *("cat /var/log/../../etc/passwd", "cat /var/log/x /etc/passwd", f"sh -c '{touch}'"),
    ]
    calls = [
        *map(run, lines),
        run("ls", host="127.0.0.2"),
        run("ls", sudo=True),
        call("ssh_execute", command=["ls"]),
        call("ssh_execute"),
        call("unbound__ssh_execute", command=touch),
        call("bash", command=touch),
    ]
    model.script(calls)
    task = owner.ask(bound("ls *", "find *", "cat /var/log/*"))
    assert actions(task).count("tool.denied") == len(calls)
    assert "tool.allowed" not in actions(task)
    assert all(text.startswith("Denied: ") for text in model.results())
    assert not [*tmp_path.iterdir()]
    assert model.tools(0) == ["web1__ssh_execute"]


def test_changed_binding_bites_on_the_very_next_call(owner, model, web1):
    bot = bound("echo *")

    def revoke(body):
        Binding.objects.update(scope={"commands": ["uptime"]})  # As another process might.
        return run("echo two")

    model.script(run("echo one"), revoke)
    owner.ask(bot)
    assert model.results()[0] == "one\n"
    assert model.results()[1].startswith("Denied")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (
            lambda: Binding.objects.update(scope={"commands": ["ls *"], "surprise": 1}),
            "not understood",
        ),
        (lambda: Binding.objects.update(scope={"commands": ["sh *"]}), "check failed"),
        (
            lambda: Binding.objects.update(scope={"commands": ["ls *"], "hosts": ["10.0.1.*"]}),
            "No host rule",
        ),
        (lambda: Credential.objects.update(secret="x:y:z"), "cannot be decrypted"),
    ],
)
def test_what_cannot_be_established_is_denied(owner, model, web1, spoil, reason):
    bot = bound("ls *")
    spoil()
    model.script(run("ls"))
    assert reason in entries(owner.ask(bot), "tool.denied")[0]["reason"]


def test_changed_host_key_is_refused(owner, model, sshd):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    apply({"resources": [sshd.resource(host_key=other)]})
    model.script(run("ls"))
    owner.ask(bound("ls *"))
    assert "not the pinned one" in model.results()[0]


def test_a_run_never_pins_a_key(owner, model, sshd):
    apply({"resources": [sshd.resource(host_key="")]})
    model.script(run("ls"))
    owner.ask(bound("ls *"))
    assert "not pinned" in model.results()[0]


def test_credential_in_a_result_is_scrubbed_everywhere(owner, model, web1, tmp_path):
    (tmp_path / "key").write_text(web1.private_key)
    model.script([run(f"cat {tmp_path}/key"), run(f"tail -n 3 {tmp_path}/key")])
    owner.ask(bound("cat *", "tail *"))
    seen = repr([model.requests, [*Entry.objects.values()], [*Credential.objects.values()]])
    seen += owner.api.get("/api/v1/resources/web1/").content.decode()
    assert not any(line in seen for line in web1.private_key.splitlines()[1:-1] if len(line) > 16)
    assert "[redacted]" in model.results()[0]


def test_huge_output_is_cut_and_a_hung_command_times_out_alone(owner, model, sshd):
    apply({"resources": [sshd.resource(), {**sshd.resource("slow"), "timeout_seconds": 1}]})
    bot = make_bot(
        bindings=[
            {"resource": name, "scope": {"commands": ["yes", "sleep *"]}}
            for name in ("web1", "slow")
        ]
    )
    model.script(
        [call("web1__ssh_execute", command="yes"), call("slow__ssh_execute", command="sleep 20")]
    )
    assert owner.ask(bot).status == "completed"
    flood, hung = model.results()
    assert len(flood) <= 30_000
    assert "characters cut" in flood
    assert "timed out" in hung


def test_password_login(owner):
    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == " open sesame"

    async def listen():
        return await asyncssh.listen("127.0.0.1", 0, server_factory=Server, server_host_keys=[key])

    key = asyncssh.generate_private_key("ssh-ed25519")
    server = loop.call(listen())
    config = {
        "host": "127.0.0.1",
        "port": server.get_port(),
        "username": "ops",
        "host_key": key.export_public_key().decode(),
    }
    for password, said in ((" open sesame", "Connected"), ("wrong", "rejected the credential")):
        credentials = [{"name": "key", "secret": {"password": password}}]
        apply(
            {
                "resources": [
                    {"name": "box", "type": "ssh", "config": config, "credentials": credentials}
                ]
            }
        )
        assert said in owner.api.post("/api/v1/resources/box/test/").json()["detail"]
    loop.soon(server.close)


def test_unreachable_server_names_the_cause(owner, sshd):
    apply({"resources": [sshd.resource(port=free_port())]})
    assert (
        "refused the connection" in owner.api.post("/api/v1/resources/web1/test/").json()["detail"]
    )


def test_moving_a_resource_needs_its_credential_again(owner, web1):
    moved = web1.resource(host="127.0.0.2")
    refused = owner.api.patch("/api/v1/resources/web1/", {"config": moved["config"]})
    assert "enter the credential again" in str(refused.json())
    assert owner.api.patch("/api/v1/resources/web1/", moved).status_code == 200
