import signal
import stat

from tests.support.helpers import eventually, free_port
from tests.support.model import Held


def test_up_serves_runs_background_tasks_and_resumes_after_a_stop(installation, model_server):
    installation.sign_up()
    printed = installation.apply(
        {"providers": [model_server.provider], "bots": [{"name": "Ops"}]}
    ).stdout
    assert "created bot Ops" in printed
    process = installation.up()
    assert "/setup/" not in process.output()
    assert installation.api("/healthz") == {"status": "ok"}

    same_folder = installation.run("up", "--port", str(free_port()), check=False)
    assert "data folder" in same_folder.stderr
    assert "in use" in same_folder.stderr
    same_port = installation.run(
        "up",
        "--port",
        str(installation.port),
        check=False,
        MONSTRUM_DATA_DIR=str(installation.folder / "other"),
    )
    assert f"Port {installation.port} on 127.0.0.1 is in use" in same_port.stderr

    assert "sweep" in installation.run("dumpdata", "django_celery_beat.PeriodicTask").stdout

    model_server.script(held := Held("never"), "After the restart.")
    task = installation.api("/api/v1/tasks/", {"bot": "ops", "instruction": "hi"})
    assert held.reached.wait(30)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert process.output().endswith("Stopped.\n")
    assert "Traceback" not in process.output()
    installation.up()
    eventually(
        lambda: installation.api(f"/api/v1/tasks/{task['id']}/")["output"] == "After the restart.",
        40,
    )


def test_first_command_makes_a_private_folder_and_lost_keys_are_not_replaced(fresh_installation):
    assert fresh_installation.run("export").stdout.startswith("workspace: default\n")
    for path in (fresh_installation.data, *fresh_installation.data.iterdir()):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path
    (fresh_installation.data / "keys.json").unlink()
    assert "keys.json is missing" in fresh_installation.run("export", check=False).stderr
