"""What a type of node provides, and what the engine gives it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rest_framework import serializers

from bots.history.models import Task
from bots.schedules.senders import Sender
from monstrum.core.actor import Actor
from monstrum.core.schema import Schema, Text
from workflows.expressions import MAX_SOURCE, Evaluator
from workflows.models import Run, Step
from workflows.shapes import Identifier

Node = dict[str, Any]
MAX_SECONDS = 366 * 24 * 3600
NEXT, ERROR, EACH = "next", "error", "each"


class Template(Text):
    """Text with `{{ }}` in it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": True, "max_length": MAX_SOURCE, **kwargs})
        self.style["widget"] = "template"


class Expression(Template):
    """One expression. Its braces are optional."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(rows=2, **kwargs)
        self.style["widget"] = "expression"


class Values(serializers.DictField):
    """Names and values. Every text among the values is a template."""

    def __init__(self, **kwargs: Any) -> None:
        child = serializers.JSONField(allow_null=True)
        super().__init__(child=child, required=False, style={"widget": "values"}, **kwargs)


class Pick(serializers.CharField):
    """A name that the editor offers from one of its lists."""

    def __init__(self, among: str, **kwargs: Any) -> None:
        super().__init__(max_length=500, style={"widget": among}, **kwargs)


def whole(label: str, least: int, most: int, **kwargs: Any) -> serializers.IntegerField:
    options = {"required": False, "style": {"widget": "number"}, **kwargs}
    return serializers.IntegerField(label=label, min_value=least, max_value=most, **options)


class NodeSchema(Schema):
    id = Identifier()
    type = serializers.CharField()
    after = serializers.ListField(child=serializers.CharField(), required=False, max_length=400)
    at = serializers.ListField(
        child=serializers.IntegerField(min_value=-(10**6), max_value=10**6),
        required=False,
        min_length=2,
        max_length=2,
    )


class TimedSchema(NodeSchema):
    timeout_seconds = whole("Timeout in seconds", 1, MAX_SECONDS)


class RetriedSchema(NodeSchema):
    retries = whole("Retries", 0, 10)
    retry_seconds = whole("Seconds between tries", 0, 24 * 3600)


class TimedRetriedSchema(TimedSchema, RetriedSchema):
    pass


class Failure(Exception):
    """The step failed. A `final` failure is not tried again."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


@dataclass(frozen=True)
class Done:
    output: Any = None
    port: str = NEXT


@dataclass
class Context:
    """One try of one step."""

    run: Run
    step: Step
    node: Node
    sender: Sender  # With this step's taint and origin.
    values: Evaluator
    arrived: list[str]  # The nodes whose connection to this one was taken.

    @cached_property
    def actor(self) -> Actor:
        return self.sender.actor(self.run.workspace_id, "workflow")


class NodeType:
    key: str
    label: str
    icon: str
    hint: str
    schema: type[NodeSchema] = NodeSchema
    ports: tuple[str, ...] = (NEXT, ERROR)  # A bare id in `after` means the first.
    defaults: dict[str, Any] = {}

    def check(self, node: Node) -> None:
        """Raise `Invalid` for settings that contradict each other."""

    def check_references(self, actor: Actor, node: Node) -> None:
        """Raise `Invalid` unless what the node names exists, and this actor may use it."""

    def outputs(self, node: Node) -> Iterable[str] | None:
        """The keys of its output, if those are known beforehand."""
        return None

    def start(self, context: Context) -> Done | None:
        """Finish at once, or return None to stay open. Runs inside the engine's transaction."""
        raise NotImplementedError

    def result(self, node: Node, task: Task) -> Done:
        """Its task has completed."""
        return Done(task.output)

    def may_repeat(self, task: Task) -> bool:
        """Whether a retry is safe after this task failed or was stopped."""
        return True

    def time_is_up(self, step: Step) -> Done:
        raise Failure("The node timed out.")
