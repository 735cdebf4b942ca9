"""Every write to skills, and to which bots have them."""

import hashlib
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from rest_framework import serializers

from bots import access, versions
from bots.models import Bot
from bots.prompts import packages
from bots.prompts.models import Skill, SkillFile
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import ModelSchema, Named, Schema, Text, validate
from monstrum.core.text import storable_json


def managed(actor: Actor) -> QuerySet[Skill]:
    actor.require("bots.manage")
    return Skill.objects.filter(workspace=actor.workspace_id)


class SkillSchema(ModelSchema):
    name = serializers.CharField(max_length=64, style={"placeholder": "incident-report"})
    description = Text(
        rows=2,
        required=True,
        allow_blank=False,
        max_length=1024,
        help_text="What it is for, and when to use it.",
    )
    instructions = Text(
        rows=14,
        max_length=200_000,
        help_text="Markdown, added to the prompt of each bot that has the skill.",
    )
    metadata = serializers.DictField(required=False)

    class Meta:
        model = Skill
        fields = ["name", "description", "instructions", "metadata"]

    def validate_name(self, name: str) -> str:
        if not all(word.isalnum() for word in name.split("-")):
            raise Invalid("Use letters and digits, with single hyphens between words.")
        return self.unique(managed(self.context["actor"]), "name", name.lower())

    def validate_metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(storable_json(metadata)))


class SelectionSchema(Schema):
    skills = Named(managed, many=True, label="Enabled skills")


@transaction.atomic
def save_skill(
    *, actor: Actor, skill: Skill | None, data: Any, files: dict[str, bytes] | None = None
) -> Skill:
    """`files`, when given, replace the bundled files."""
    actor.require("bots.manage")
    values = validate(SkillSchema, data, skill, actor=actor)
    skill = skill or Skill(workspace_id=actor.workspace_id)
    before = skill.paths
    if files is not None:
        with at("files"):
            packages.check_size(len(files), sum(map(len, files.values())))
            files = {packages.check_path(path): content for path, content in files.items()}
        values["paths"] = {
            path: hashlib.sha256(content).hexdigest() for path, content in files.items()
        }
    audit.save(actor, "skill", skill, values)
    if files is not None and skill.paths != before:
        skill.files.all().delete()
        SkillFile.objects.bulk_create(
            SkillFile(skill=skill, path=p, content=c) for p, c in files.items()
        )
    return skill


def upload(*, actor: Actor, file: Any) -> Skill:
    """Add the skill in a SKILL.md or a zip, or update the one of that name."""
    existing = managed(actor)
    if file is None:
        raise Invalid({"file": "Choose a SKILL.md or a zip."})
    package = packages.read(file.read())
    name = storable_json(str(package.fields.get("name", "")).strip().lower())
    return save_skill(
        actor=actor,
        skill=existing.filter(name=name).first(),
        data=package.fields,
        files=package.files,
    )


def files_of(skill: Skill) -> dict[str, bytes]:
    return {file.path: bytes(file.content) for file in skill.files.all()}


@transaction.atomic
def delete_skill(*, actor: Actor, skill: Skill) -> None:
    actor.require("bots.manage")
    bots = list(skill.bots.all())
    audit.delete(actor, "skill", skill)
    for bot in bots:
        versions.record(actor, bot)


def of_bot(actor: Actor, bot: Bot) -> list[str]:
    return list(managed(actor).filter(bots=bot).values_list("name", flat=True))


@transaction.atomic
def select(*, actor: Actor, bot: Bot, data: Any) -> None:
    chosen, before = validate(SelectionSchema, data, actor=actor)["skills"], of_bot(actor, bot)
    if (after := sorted({skill.name for skill in chosen})) != sorted(before):
        access.require_edit(actor, bot)
        bot.skills.remove(*managed(actor).filter(bots=bot))
        bot.skills.add(*chosen)
        changes = {"changes": {"skills": {"old": before, "new": after}}}
        audit.record(actor, "bot.updated", bot, changes, bot_id=bot.pk)
        versions.record(actor, bot)
