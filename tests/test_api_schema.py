from django.core.management import call_command


def test_schema_is_valid_and_describes_every_route(owner, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    paths = owner.api.get("/api/schema/?format=json").json()["paths"]
    assert {"/api/v1/bots/{slug}/", "/api/v1/tasks/{id}/events/"} <= paths.keys()
