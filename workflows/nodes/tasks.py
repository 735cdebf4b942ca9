"""The nodes that use a bot. Each try is a task, under that bot's grants and budget."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from django.db.models import CharField

from bots import access
from bots.history.models import Task
from bots.models import Bot
from bots.runtime import conversations, guardian
from bots.tools import RunContext, Tool, compile_schema
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from monstrum.core.prepared import Param, Select
from workflows import shapes
from workflows.models import Step
from workflows.nodes.base import (
    Context,
    Done,
    Failure,
    Node,
    NodeType,
    Pick,
    Template,
    TimedRetriedSchema,
    Values,
)

_named = Select(
    lambda: access.in_workspace(Param("workspace")).filter(slug=Param("slug", CharField()))
)
_FENCED = re.compile(r"\A\s*```\w*\n(.*)```\s*\Z", re.S)


def find_bot(workspace_id: int, slug: str) -> Bot | None:
    return next(iter(_named(workspace=workspace_id, slug=slug.lower())), None)


def granted_tools(actor: Actor, bot: Bot) -> dict[str, Tool]:
    context = RunContext(actor.workspace_id, bot, source="workflow", mode="tool")
    return {name: offer.tool for name, offer in guardian.resolve(context).items()}


class _BotSchema(TimedRetriedSchema):
    bot = Pick("bots")


class BotSchema(_BotSchema):
    instruction = Template(placeholder="Look into {{ input.text }}")


class PromptSchema(_BotSchema):
    bot = Pick("bots", help_text="Its model answers, and its budget pays. It gets no tools.")
    prompt = Template()
    answer = shapes.ShapeField(label="Fields of the answer", help_text="With none, it is a text.")


class ToolSchema(_BotSchema):
    bot = Pick("bots", help_text="The call passes this bot's grants and approvals.")
    tool = Pick("tools")
    arguments = Values()


class BotNode(NodeType):
    key, label, icon = "bot", "Bot", "bot"
    hint = "Gives a bot a task, with its own tools."
    schema: Any = BotSchema

    def check_references(self, actor: Actor, node: Node) -> None:
        bot = find_bot(actor.workspace_id, node["bot"])
        if not (bot and access.can_use(actor, bot)):
            raise Invalid({"bot": f"There is no bot with the slug {node['bot']}."})

    def start(self, context: Context) -> None:
        context.step.input = instruction = context.values.text(context.node["instruction"])
        self._submit(context, self._bot(context), instruction)

    def _bot(self, context: Context) -> Bot:
        if bot := find_bot(context.run.workspace_id, context.node["bot"]):
            return bot
        raise Failure(f"The bot {context.node['bot']} no longer exists.", final=True)

    def _submit(self, context: Context, bot: Bot, text: str, **options: Any) -> None:
        context.step.task = context.sender.submit(
            context.actor, bot, text, source="workflow", **options
        )


class PromptNode(BotNode):
    key, label, icon = "prompt", "Model prompt", "sparkles"
    hint = "Asks a model once, for a text or for named fields."
    schema = PromptSchema
    defaults = {"retries": 1}

    def outputs(self, node: Node) -> Iterable[str] | None:
        return [each["name"] for each in node.get("answer", ())] or None

    def start(self, context: Context) -> None:
        context.step.input = prompt = context.values.text(context.node["prompt"])
        rules = "You are one step of an automated workflow. Give the answer and nothing else."
        if answer := context.node.get("answer"):
            schema = json.dumps(shapes.json_schema(answer), ensure_ascii=False)
            rules += f" Write it as one JSON object that fits this JSON Schema:\n{schema}"
            if context.step.error:
                prompt += f"\n\nAn earlier try failed: {context.step.error}"
        bot = self._bot(context)
        conversation = conversations.start(
            actor=context.actor,
            bot=bot,
            source="workflow",
            kind="task",
            title=conversations.title_from(prompt),
            instructions=rules,
        )
        self._submit(context, bot, prompt, bare=True, conversation=conversation)

    def result(self, node: Node, task: Task) -> Done:
        if not node.get("answer"):
            return Done(task.output)
        try:
            value = msgspec.json.decode(_FENCED.sub(r"\1", task.output))
        except (msgspec.DecodeError, RecursionError):
            raise Failure("The answer was not JSON.") from None
        for error in compile_schema(shapes.json_schema(node["answer"])).iter_errors(value):
            raise Failure(f"The answer does not fit its fields: {error.message[:300]}")
        return Done(value)


class ToolNode(BotNode):
    key, label, icon = "tool", "Tool call", "wrench"
    hint = "Calls one tool as a bot, with no model."
    schema = ToolSchema

    def check_references(self, actor: Actor, node: Node) -> None:
        super().check_references(actor, node)
        bot = find_bot(actor.workspace_id, node["bot"])
        assert bot
        if not (tool := (tools := granted_tools(actor, bot)).get(node["tool"])):
            has = ", ".join([*tools][:20]) or "none"
            raise Invalid({"tool": f"{bot} has no tool {node['tool']}. Its tools: {has}."})
        for name in tool.schema.get("required", ()):
            if name not in node.get("arguments", {}):
                raise Invalid({"arguments": f"{tool.name} needs the argument {name}."})

    def start(self, context: Context) -> None:
        tool = context.node["tool"]
        context.step.input = arguments = context.values.render(context.node.get("arguments", {}))
        self._submit(context, self._bot(context), f"Call {tool}", call=(tool, arguments))

    def may_repeat(self, task: Task) -> bool:
        """Not after a denial, nor when the call may have taken effect."""
        return not re.match(r"Denied:|Outcome unknown|The call timed out|Request timed", task.error)

    def time_is_up(self, step: Step) -> Done:
        raise Failure("The node timed out. The outcome of its call is unknown.", final=True)
