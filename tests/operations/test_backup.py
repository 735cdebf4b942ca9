import json
import stat

from tests.support.helpers import eventually
from tests.support.servers import Installation

KEY = "sk-kept-secret-0123456789"


def test_backup_of_a_running_server_restores_whole_after_a_key_rotation(
    fresh_installation, model_server, tmp_path
):
    """From SQLite into the database that the tests run on: on PostgreSQL, this is the move."""
    old = fresh_installation
    old.sign_up()
    bot = {"name": "Ops", "monthly_budget_usd": 1.5, "skills": ["triage"]}
    skill = {"name": "triage", "description": "分诊", "files": {"a.bin": {"base64": "AP8A"}}}
    old.apply(
        {"providers": [{**model_server.provider, "api_key": KEY}], "skills": [skill], "bots": [bot]}
    )
    old.up()

    def answered(installation):
        task = installation.api("/api/v1/tasks/", {"bot": "ops", "instruction": "hi"})
        return eventually(
            lambda: (t := installation.api(f"/api/v1/tasks/{task['id']}/"))["output"] and t, 60
        )

    def key_ids():
        return [*json.loads((old.data / "keys.json").read_text())["encryption"]]

    first_key = key_ids()
    old.run("rotatekey")
    old.run("rotatekey", "--retire")
    assert len(key_ids()) == 1
    assert key_ids() != first_key
    task = answered(old)
    old.run("backup", archive := str(tmp_path / "backup.zip"))
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600
    assert "is not empty" in old.run("restore", archive, check=False).stderr

    (tmp_path / "new").mkdir()
    new = Installation(tmp_path / "new").on_test_database()
    try:
        assert (
            "not a whole Monstrum backup"
            in new.run("restore", str(tmp_path / "manifest.yaml"), check=False).stderr
        )
        new.run("restore", archive)
        assert new.run("export").stdout == old.run("export").stdout
        new.token = old.token
        new.up()
        assert new.api(f"/api/v1/tasks/{task['id']}/") == task
        answered(new)
        assert model_server.keys == [f"Bearer {KEY}"] * 2
        new.run("audit", "verify")
        new.run("doctor")
    finally:
        new.close()
