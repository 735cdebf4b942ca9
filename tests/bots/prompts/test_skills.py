import io
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from bots.prompts import skills
from bots.prompts.models import Skill
from tests.support.cast import apply, export, make_bot
from tests.support.model import call

MAIN = "---\nname: triage\ndescription: Café 分诊\nallowed-tools: Bash\n---\n\nRead the guide.\nThen act.\n"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def upload(person, data):
    return person.api.post(
        "/api/v1/skill-packages/", {"file": SimpleUploadedFile("x", data)}, format="multipart"
    )


@pytest.mark.parametrize(
    "data",
    [
        MAIN.encode("utf-8-sig"),
        MAIN.replace("\n", "\r\n").encode(),
        (
            "\n"
            + MAIN.replace("---\n", "---  \n")
            .replace("name: triage", "Name:  Triage ")
            .replace("é", "e\u0301")
        ).encode(),
        zipped({"SKILL.md": MAIN}),
        zipped(
            {"triage/skill.md": MAIN, "__MACOSX/triage/._SKILL.md": "x", "triage/.DS_Store": "x"}
        ),
        zipped({"triage\\": "", "triage\\SKILL.md": MAIN, "triage\\Thumbs.db": "x"}),
    ],
    ids=["bom", "crlf", "untidy", "zip", "mac", "backslashes"],
)
def test_file_as_people_save_it_reads_like_a_clean_one(owner, data):
    assert upload(owner, data).json() == {
        "name": "triage",
        "description": "Café 分诊",
        "instructions": "Read the guide.\nThen act.",
        "metadata": {"allowed-tools": "Bash"},
        "files": [],
    }


def unmarked(name):
    """A zip that does not say how the name of its second file is encoded."""
    stand_in = "@" * len(name)
    return zipped({"SKILL.md": MAIN, stand_in: "x"}).replace(stand_in.encode(), name)


def test_file_names_are_never_garbled(owner):
    assert "not UTF-8" in str(upload(owner, unmarked("指南.md".encode("gbk"))).json())
    assert upload(owner, unmarked("指南.md".encode())).json()["files"] == ["指南.md"]


def link():
    member = zipfile.ZipInfo("passwords")
    member.external_attr = 0o120777 << 16
    return member


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: zipped({"SKILL.md": MAIN, "../escape": "x"}), "not a safe path"),
        (lambda: zipped({"SKILL.md": MAIN, "/etc/x": "x"}), "not a safe path"),
        (lambda: zipped({"SKILL.md": MAIN, link(): "/etc/passwd"}), "is a link"),
        (lambda: zipped({"SKILL.md": MAIN, "bomb": b"0" * 26 * 2**20}), "25 MB"),
        (lambda: zipped({"SKILL.md": MAIN, **{str(n): "" for n in range(1000)}}), "1,000 files"),
        (lambda: zipped({"a/SKILL.md": MAIN, "b/SKILL.md": MAIN}), "one skill at a time"),
        (lambda: zipped({"README.md": "x"}), "no SKILL.md"),
        (lambda: zipped({"SKILL.md": MAIN})[:40], "cannot be read"),
        (lambda: b"Just text", "between two --- lines"),
        (lambda: MAIN.encode("utf-16"), "Save it as UTF-8"),
        (lambda: MAIN.replace("triage", "a--b").encode(), "single hyphens"),
    ],
)
def test_unsafe_or_broken_package_is_refused(owner, data, message):
    assert message in str(upload(owner, data()).json())
    assert not Skill.objects.exists()


def test_instructions_are_in_the_prompt_files_are_on_demand_and_nothing_is_granted(owner, model):
    upload(owner, zipped({"t/SKILL.md": MAIN, "t/references/指南.md": "Step one."}))
    upload(owner, zipped({"SKILL.md": MAIN.replace("triage", "other"), "secret.md": "Not yours."}))
    read = [
        call("read_skill_file", skill=s, path=p)
        for s, p in (("triage", "references/指南.md"), ("other", "secret.md"))
    ]
    model.script(read)
    owner.ask(make_bot(skills=["triage"]))
    assert "Read the guide." in model.system(0)
    assert "Step one." not in model.system(0)
    assert model.tools() == ["read_skill_file"]
    assert model.results() == ["Step one.", "You have no skill other with a file secret.md."]


def test_every_byte_survives_export_and_download(owner):
    files = {"a.txt": b"plain\n", "b.bin": bytes(range(256)), "c.md": "e\u0301\r\n".encode()}
    upload(owner, zipped({"SKILL.md": MAIN, **files}))
    apply(export(), "copy")
    assert skills.files_of(Skill.objects.get(workspace__name="copy")) == files
    downloaded = owner.client.get("/skills/triage/download/").getvalue()
    before = export()
    owner.api.delete("/api/v1/skills/triage/")
    upload(owner, downloaded)
    assert export() == before
