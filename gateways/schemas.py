from typing import Any

from rest_framework import serializers

from gateways.channels import Channel, channels
from gateways.models import Chat, Gateway, Sender
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, ModelSchema, Name, Schema


def channel_named(name: Any) -> type[Channel]:
    with at("type"):
        return channels[Choice(list(channels)).run_validation(name)]


class GatewaySchema(ModelSchema):
    name = Name(style={"width": 6})
    type = serializers.CharField()
    senders = Choice(
        Gateway.Senders.choices,
        required=False,
        style={"width": 6},
        label="Who is served",
        help_text="Strangers get only the bindings and memories whose audience is everyone.",
    )
    config = serializers.DictField(required=False)
    secret = serializers.DictField(required=False, write_only=True)

    class Meta:
        model = Gateway
        fields = ["name", "type", "enabled", "senders", "match_email", "config", "secret"]
        extra_kwargs = {
            "match_email": {
                "label": "Link members by email",
                "help_text": "Someone whose verified address is a member's acts as that member.",
            }
        }

    def validate_name(self, name: str) -> str:
        if self.instance and name.casefold() != self.instance.name.casefold():
            raise Invalid(
                "A gateway keeps its name, because schedules and workflows deliver to it."
            )
        if self.instance:
            return self.instance.name
        return self.unique(self.context["others"], "name", name)

    def validate_type(self, name: str) -> str:
        key = Choice(list(channels)).run_validation(name)
        if self.instance and key != self.instance.type:
            raise Invalid("A gateway keeps its type. Add another gateway instead.")
        return key


def form_schema(kind: type[Channel]) -> GatewaySchema:
    """A gateway's fields with those of its channel spelled out, for the console to draw."""
    schema = GatewaySchema()
    schema.fields["config"] = kind.config_schema(label="Connection")
    schema.fields["secret"] = kind.secret_schema(label="Secrets")
    return schema


class _ByPlatformId(ModelSchema):
    id = serializers.RegexField(
        r"^[^\s/]+\Z",
        source="external_id",
        max_length=200,
        label="ID",
        style={"width": 4},
        error_messages={"invalid": "An ID has no spaces or slashes."},
    )

    def validate_id(self, value: str) -> str:
        if self.instance and value != self.instance.external_id:
            raise Invalid("The ID cannot be changed.")
        return value


class ChatSchema(_ByPlatformId):
    class Meta:
        model = Chat
        fields = ["id", "title", "trusted", "approvals", "budget_warnings"]
        extra_kwargs = {"title": {"style": {"width": 8}}}


class SenderSchema(_ByPlatformId):
    class Meta:
        model = Sender
        fields = ["id", "name", "status"]
        extra_kwargs = {"name": {"style": {"width": 4}}, "status": {"style": {"width": 4}}}


class CodeSchema(Schema):
    code = serializers.CharField(
        label="Pairing code", max_length=40, style={"placeholder": "ABCD-2345"}
    )
