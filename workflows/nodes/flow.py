"""The nodes that steer a run or reshape its data."""

from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from monstrum.core.errors import Invalid
from workflows.expressions import as_template
from workflows.models import Step
from workflows.nodes.base import (
    EACH,
    ERROR,
    MAX_SECONDS,
    NEXT,
    Context,
    Done,
    Expression,
    Failure,
    Node,
    NodeSchema,
    NodeType,
    Template,
    TimedSchema,
    Values,
    whole,
)

MAX_ITEMS = 1000


class ConditionSchema(NodeSchema):
    condition = Expression(placeholder='"down" in nodes.look.output | lower')


class Condition(NodeType):
    key, label, icon = "condition", "Condition", "split"
    hint = "Takes one of two ways."
    schema = ConditionSchema
    ports = ("true", "false", ERROR)

    def start(self, context: Context) -> Done:
        context.step.input = context.node["condition"]
        value = context.values.render(as_template(context.node["condition"]))
        if isinstance(value, str):  # The text "false" must not pick the true way.
            raise Failure('The condition gave a text. Compare it, as in input.text == "yes".')
        return Done(bool(value), "true" if value else "false")


class Parallel(NodeType):
    key, label, icon = "parallel", "Parallel", "git-fork"
    hint = "Starts all the nodes after it at once."
    ports = (NEXT,)

    def start(self, context: Context) -> Done:
        return Done()


class Join(NodeType):
    key, label, icon = "join", "Join", "merge"
    hint = "Waits for every branch that was taken, and gathers their outputs."

    def outputs(self, node: Node) -> Iterable[str]:
        return {edge.partition(".")[0] for edge in node.get("after", ())}

    def start(self, context: Context) -> Done:
        gathered = {name: f'{{{{ nodes["{name}"].output }}}}' for name in context.arrived}
        return Done(context.values.render(gathered))


class ForEachSchema(TimedSchema):
    items = Expression(placeholder="nodes.hosts.output | lines")
    concurrency = whole("Items at once", 1, 20)


class ForEach(NodeType):
    key, label, icon = "for_each", "For each", "repeat"
    hint = "Runs the nodes after “each” once per item, then goes on with the list of their results."
    schema = ForEachSchema
    ports = (NEXT, EACH, ERROR)
    defaults = {"concurrency": 4}

    def start(self, context: Context) -> None:
        items = context.values.render(as_template(context.node["items"]))
        if not isinstance(items, list):
            raise Failure("The items are not a list. Try the filter lines, split or fromjson.")
        if len(items) > MAX_ITEMS:
            raise Failure(f"A loop takes {MAX_ITEMS:,} items at most, not {len(items):,}.")
        context.step.input, context.step.items = items, len(items)


class WaitSchema(NodeSchema):
    seconds = whole("Seconds", 0, MAX_SECONDS, required=True)


class Wait(NodeType):
    key, label, icon = "wait", "Wait", "timer"
    hint = "Pauses this branch, for up to a year."
    schema = WaitSchema
    ports = (NEXT,)

    def start(self, context: Context) -> None:
        step, seconds = context.step, context.node["seconds"]
        step.input, step.status = seconds, Step.Status.WAITING
        step.wake_at = timezone.now() + timedelta(seconds=seconds)

    def time_is_up(self, step: Step) -> Done:
        return Done()


class TransformSchema(NodeSchema):
    value = Template(label="One value", required=False)
    values = Values(label="Or named values")


class Transform(NodeType):
    key, label, icon = "transform", "Transform", "braces"
    hint = "Makes a new value from earlier ones."
    schema = TransformSchema

    def check(self, node: Node) -> None:
        if ("value" in node) == ("values" in node):
            raise Invalid({"value": "Give either one value or named values."})

    def outputs(self, node: Node) -> Iterable[str] | None:
        return node.get("values")

    def start(self, context: Context) -> Done:
        context.step.input = context.node.get("values", context.node.get("value"))
        return Done(context.values.render(context.step.input))
