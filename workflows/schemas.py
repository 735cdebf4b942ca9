from typing import Any

from rest_framework import serializers

from monstrum.core.errors import Invalid
from monstrum.core.schema import Choice, ModelSchema, Name, Named, Schema, Secret, Text
from workflows import shapes, validation
from workflows.access import in_workspace
from workflows.models import Binding, Workflow

UNBOUND = "unbound"


class Nodes(serializers.ListField):
    child = serializers.DictField()

    def to_internal_value(self, data: Any) -> Any:
        return validation.clean_draft(data)

    def to_representation(self, data: Any) -> Any:
        return data


class WorkflowSchema(ModelSchema):
    name = Name()
    description = Text(
        rows=2, max_length=1000, help_text="A bot reads this to decide when to use the workflow."
    )
    inputs = shapes.ShapeField()
    nodes = Nodes(required=False)
    webhook_secret = Secret(help_text="whsec_ and 24 or more bytes in base64. Empty turns it off.")

    class Meta:
        model = Workflow
        fields = ["name", "description", "status", "inputs", "nodes", "webhook_secret"]

    def validate_name(self, value: str) -> str:
        return self.unique(in_workspace(self.context["actor"]), "name", value)

    def validate_webhook_secret(self, value: str) -> str:
        if value:
            message: Any = {"invalid": "Use whsec_ followed by 24 or more random bytes in base64."}
            pattern = r"^whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?\Z"
            serializers.RegexField(pattern, error_messages=message).run_validation(value)
        return value


class WorkflowBindingSchema(ModelSchema):
    workflow = Named(in_workspace)
    mode = Choice([*Binding.Mode.choices, (UNBOUND, "Unbound")])
    command = serializers.RegexField(
        r"^/?[\w-]{1,32}\Z",
        default="",
        allow_blank=True,
        error_messages={"invalid": "Use one word of up to 32 letters, digits, - and _."},
    )
    audience = Choice(["members", "everyone"], default="members")

    class Meta:
        model = Binding
        fields = ["workflow", "mode", "command", "audience"]

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        typed = values["mode"] in (Binding.Mode.COMMAND, Binding.Mode.BOTH)
        if typed and not values["command"]:
            raise Invalid({"command": "Enter the command's name, such as deploy."})
        return {**values, "command": values["command"].lstrip("/").lower() if typed else ""}


class DecisionSchema(Schema):
    note = Text(max_length=1000)
