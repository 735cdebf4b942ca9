import base64
from typing import Any

from rest_framework import serializers

from bots.prompts import skills, templates
from bots.registries import Part
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.manifest import Applying, Section, entries


def _apply_skills(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        with at(index):
            files = None
            if "files" in item:
                with at("files"):
                    given = serializers.DictField().run_validation(item.pop("files"))
                    files = {path: _decode(path, content) for path, content in given.items()}
            known = skills.managed(actor).filter(name=item["name"].lower()).first()
            skills.save_skill(actor=actor, skill=known, data=item, files=files)


def _decode(path: str, content: Any) -> bytes:
    try:
        return (
            content.encode()
            if isinstance(content, str)
            else base64.b64decode(content["base64"], validate=True)
        )
    except (TypeError, KeyError, ValueError):
        raise Invalid({path: "Give the file's text, or {base64: ...}."}) from None


def _encode(content: bytes) -> Any:
    if content.isascii() and content.decode().replace("\n", "").isprintable():
        return content.decode()
    return {"base64": base64.b64encode(content).decode()}  # YAML would not keep every byte.


def _export_skills(actor: Actor) -> list[dict[str, Any]]:
    return [
        {
            **skills.SkillSchema(skill).data,
            "files": {p: _encode(c) for p, c in skills.files_of(skill).items()},
        }
        for skill in skills.managed(actor).prefetch_related("files")
    ]


skills_section = Section(_apply_skills, _export_skills, "bots.manage")
skills_part = Part(
    lambda actor, bot, names, _: skills.select(actor=actor, bot=bot, data={"skills": names}),
    lambda actor, bot: skills.of_bot(actor, bot) or None,
    cloned=True,
)
templates_section = Section(
    lambda actor, data, _: templates.save_templates(actor=actor, bot=None, data=data, replace=True),
    lambda actor: templates.customised(actor, None),
    "bots.manage",
)
templates_part = Part(
    lambda actor, bot, data, _: templates.save_templates(
        actor=actor, bot=bot, data=data or {}, replace=True
    ),
    lambda actor, bot: templates.customised(actor, bot) or None,
    cloned=True,
)
