"""Skills in a run: their instructions in the prompt, and their files on demand."""

from collections.abc import Mapping

from bots.prompts.models import Skill, SkillFile
from bots.tools import Call, Grant, Offer, Output, RunContext, Tool, ToolError
from monstrum.core.db import db
from monstrum.core.prepared import Param, Select

PAGE_CHARACTERS = 20_000
_PATHS_LISTED = 100

_enabled = Select(
    lambda: Skill.objects.filter(bots=Param("bot"), workspace=Param("workspace"))
).derive(list, 256)
_TOOL = Tool(
    name="read_skill_file",
    resource="skills",
    operation="read_skill_file",
    description="Read a text file that is bundled with one of your skills. It runs nothing.",
    schema={
        "type": "object",
        "required": ["skill", "path"],
        "properties": {
            "skill": {"type": "string"},
            "path": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "Characters to skip."},
        },
    },
    read_only=True,
    internal=True,
)


class _OwnSkills(Grant):
    label = "the bot's skills"
    audience = "everyone"  # Like the instructions, which every run of the bot has.
    approval = "never"
    trusted = True

    async def execute(self, call: Call) -> Output:
        name, path, start = (
            call.arguments["skill"],
            call.arguments["path"],
            int(call.arguments.get("offset", 0)),
        )
        mine = SkillFile.objects.filter(
            skill__bots=call.context.bot, skill__workspace=call.context.workspace_id
        )
        if not (
            file := await db(mine.filter(skill__name=name, path=path.removeprefix("./")).first)
        ):
            raise ToolError(f"You have no skill {name} with a file {path}.")
        try:
            text = bytes(file.content).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not UTF-8 text.") from None
        end = start + PAGE_CHARACTERS
        return Output(
            text[start:end] + (f"\n[More follows: use offset {end}.]" if end < len(text) else "")
        )


_OFFERS = {_TOOL.name: Offer(_TOOL, [_OwnSkills()])}


def _skills(context: RunContext) -> list[Skill]:
    if "skills" not in context.memo:
        context.memo["skills"] = _enabled(bot=context.bot.pk, workspace=context.workspace_id)
    return context.memo["skills"]


def prompt_section(context: RunContext) -> str:
    sections = []
    for skill in _skills(context):
        listed = ", ".join(sorted(skill.paths)[:_PATHS_LISTED])
        files = listed and f"\n\nFiles that read_skill_file can read: {listed}"
        sections.append(
            f"## Skill: {skill.name}\n{skill.description}\n\n{skill.instructions}{files}"
        )
    return "\n\n".join(sections)


def offers(context: RunContext) -> Mapping[str, Offer]:
    return _OFFERS if any(skill.paths for skill in _skills(context)) else {}
