import pytest

from bots.models import Bot
from monstrum.audit.models import Entry
from monstrum.core import manifest
from monstrum.core.errors import Invalid, describe
from monstrum.providers.models import Provider
from tests.support.cast import apply, export

MANIFEST = """
providers:
  - name: local
    base_url: http://127.0.0.1:9/v1
    api_key: ${LLM_KEY}
    models: [{name: llama, input_price: 0.5, output_price: 1.5}]
resources:
  - name: web1
    type: ssh
    config: {host: 127.0.0.1, username: ops}
    credentials: [{name: key, secret: {password: "${OPS_PASSWORD}"}}]
bots:
  - name: Café 运维
    system_prompt: |
      Be careful with ${HOME}.
      Always.
    bindings:
      - {resource: web1, scope: {commands: ["df *"]}, ask: ["df /"]}
"""
SECRETS = {"LLM_KEY": "llm-secret", "OPS_PASSWORD": "ops-secret"}


def test_export_then_apply_gives_the_same_workspace():
    assert "created bot Café 运维" in apply(MANIFEST, **SECRETS).changes
    exported = export()
    assert "-secret" not in exported
    assert "Be careful with ${HOME}." in exported
    assert apply(MANIFEST, **SECRETS).changes == apply(exported).changes == []
    apply(exported, "copy", PROVIDER_LOCAL_API_KEY="llm-secret", RESOURCE_WEB1_KEY_PASSWORD="x")
    assert export("copy") == exported.replace("workspace: default", "workspace: copy")


def test_bindings_are_replaced_only_when_given():
    apply(MANIFEST, **SECRETS)
    assert apply("bots: [{name: Café 运维, description: New}]").changes == [
        "updated bot Café 运维: description"
    ]
    assert Bot.objects.get().bindings.count() == 1
    apply("bots: [{name: Café 运维, bindings: []}]")
    assert Bot.objects.get().bindings.count() == 0


@pytest.mark.parametrize(
    "saved",
    [
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.encode("utf-16"),
        MANIFEST.replace("\n", "\r\n").encode(),
        MANIFEST.replace("é", "e\u0301").replace("type: ssh", "type: ' SSH '  \n").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "untidy"],
)
def test_file_as_people_save_it_reads_like_a_clean_one(saved):
    apply(MANIFEST, **SECRETS)
    assert apply(manifest.parse(saved), **SECRETS).changes == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scope:", "scopes:", "bots[0].bindings[0].scopes: Unknown key. Did you mean scope?"),
        ("commands:", "paths:", "bots[0].bindings[0].scope.paths: Unknown key."),
        (
            '"df *"',
            '"bash *"',
            "bots[0].bindings[0].scope.commands[0]: bash * would allow any command",
        ),
        (
            "resource: web1",
            "resource: web2",
            "bots[0].bindings[0].resource: Nothing here has the name web2",
        ),
        ("type: ssh", "type: telnet", "resources[0].type: telnet is not one of: ssh"),
        ("username: ops", "port: 0", "resources[0].config.port"),
        ("LLM_KEY", "UNSET", "providers[0].api_key: The environment variable UNSET is not set"),
        ("bots:", "bot:", "bot: Unknown key. Did you mean bots?"),
        ("bots:", "providers:", "providers is given twice"),
        ("    type: ssh", "\ttype: ssh", "Line 9"),
        ("bots:", "bots:\n  - {name: a, max_iterations: 201}", "bots[0].max_iterations"),
        ("bots:", "bots:\n  - {name: a}\n  - {name: A}", "bots[1].name: A is listed twice"),
        ("bots:", "x: " + "[" * 60 + "]" * 60 + "\nbots:", "50 levels"),
        (
            "bots:",
            "a0: &a0 x\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
            + "bots:",
            "aliases",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_manifest_names_the_place_and_changes_nothing(old, new, message):
    with pytest.raises(Invalid) as error:
        apply(MANIFEST.replace(old, new), **SECRETS)
    assert message in describe(error.value)
    assert not (Provider.objects.exists() or Bot.objects.exists() or Entry.objects.exists())


def test_api_never_reads_the_environment(owner, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    assert "Only the command line" in str(
        owner.api.post("/api/v1/manifest/apply/", {"manifest": MANIFEST}).json()
    )
    tried = owner.api.post(
        "/api/v1/manifest/apply/", {"manifest": "bots: [{name: A}]", "dry_run": True}
    )
    assert tried.json()["changes"][0] == "created bot A"
    assert not Bot.objects.exists()
