"""The input of resources and bindings. Their type-specific fields come from the type's declaration."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, Lines, ModelSchema, Name, Named, Schema, validate
from resources.discovery import operations_of, undiscovered
from resources.models import Binding, BotRole, Resource
from resources.types import ResourceType, types


def in_workspace(actor: Actor) -> Any:
    return Resource.objects.filter(workspace=actor.workspace_id)


def roles_in_workspace(actor: Actor) -> Any:
    return BotRole.objects.filter(workspace=actor.workspace_id)


def type_named(name: Any) -> ResourceType:
    with at("type"):
        return types[Choice(list(types)).run_validation(name)]


class CredentialSchema(Schema):
    name = Name(default="default")
    secret = serializers.DictField(write_only=True, required=False)


class ResourceSchema(ModelSchema):
    name = Name(style={"placeholder": "web1", "width": 4})
    type = serializers.CharField(required=False)
    description = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=500,
        style={"placeholder": "What it is, for people and the model", "width": 8},
    )
    config = serializers.DictField(required=False)
    credentials = CredentialSchema(many=True, required=False)
    read_only_tools = Lines()
    timeout_seconds = serializers.IntegerField(
        label="Timeout for one call (seconds)",
        min_value=1,
        max_value=24 * 3600,
        required=False,
        style={"width": 4},
    )

    class Meta:
        model = Resource
        fields = [
            "name",
            "type",
            "description",
            "config",
            "credentials",
            "trusted",
            "read_only_tools",
            "timeout_seconds",
        ]
        extra_kwargs = {
            "trusted": {
                "label": "Trust what it returns",
                "help_text": "Otherwise its results count as outside text, after which risky calls need approval.",
            }
        }

    def validate_name(self, name: str) -> str:
        return self.unique(self.context["others"], "name", name)

    def to_representation(self, resource: Resource) -> dict[str, Any]:
        shown = super().to_representation(resource)
        if kind := types.get(resource.type):
            shown["config"] = kind.shown_config(resource)
        return shown


class RoleSchema(ModelSchema):
    name = Name(style={"placeholder": "observer", "width": 6})
    parent = Named(  # type: ignore[assignment]
        roles_in_workspace,
        required=False,
        allow_null=True,
        help_text="The role also holds all that its parent holds.",
        style={"width": 6},
    )

    class Meta:
        model = BotRole
        fields = ["name", "parent", "description"]

    def validate_name(self, name: str) -> str:
        return self.unique(roles_in_workspace(self.context["actor"]), "name", name)


def scope_field(resource: Resource) -> Schema:
    group = Schema(required=False, label="Limits")
    for scope in types[resource.type].scopes:
        group.fields.update(scope.fields(resource))
    return group


def operations_field(resource: Resource, help_text: str) -> serializers.Field:
    if undiscovered(resource):
        return Lines(
            label="Tools", help_text="Its tools are not known yet. Write one name per line."
        )
    notes = {t["name"]: f" ({t['state']})" for t in resource.discovered if t["state"] != "ready"}
    names = [each.name for each in operations_of(resource, hidden=True)]
    return serializers.ListField(
        child=Choice([(name, name + notes.get(name, "")) for name in names]),
        required=False,
        label="Tools",
        help_text=help_text,
    )


class EntrySchema(ModelSchema):
    """What may be done with one resource. Give that in the context to get its own fields."""

    resource = Named(in_workspace)
    operations = Lines()
    scope = serializers.DictField(required=False)
    ask = Lines(
        label="Always ask for",
        help_text="Tools or command rules, one per line, that a person confirms each time.",
    )

    class Meta:
        model = Binding
        fields = ["resource", "operations", "scope", "ask"]

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        if resource := self.context.get("resource"):
            fields["scope"] = scope_field(resource)
            ticked = types[resource.type].discovers
            hint = "Only ticked tools exist for the bot." if ticked else "None ticked allows all."
            fields["operations"] = operations_field(resource, hint)
        return fields

    def validate_ask(self, entries: list[str]) -> list[str]:
        resource = self.context["resource"]
        names = {each.name.casefold(): each.name for each in operations_of(resource, hidden=True)}
        exact, scopes = set(names.values()), types[resource.type].scopes
        entries = [each if each in exact else names.get(each.casefold(), each) for each in entries]
        for entry in entries:
            known = entry in exact or undiscovered(resource)
            if not (known or any(scope.accepts_ask(entry) for scope in scopes)):
                raise Invalid(f"{entry} is not a tool of {resource}.")
        return entries


class BindingSchema(EntrySchema):
    credential = serializers.CharField(source="credential.name", required=False, allow_null=True)

    class Meta:
        model = Binding
        fields = [
            "resource",
            "credential",
            "operations",
            "scope",
            "ask",
            "approval",
            "audience",
            "forbid_self_approval",
        ]
        extra_kwargs = {
            "approval": {"label": "Ask a person", "style": {"width": 6}},
            "audience": {"label": "Usable on behalf of", "style": {"width": 6}},
            "forbid_self_approval": {"label": "Nobody may approve their own request"},
        }

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        if resource := self.context.get("resource"):
            fields["credential"] = Choice(
                [credential.name for credential in resource.credentials.all()],
                source="credential.name",
                required=False,
                allow_null=True,
                style={"placeholder": "Choose a credential"},
            )
        return fields


def binding_values(actor: Actor, data: Any) -> dict[str, Any]:
    """Every column of a binding, from one whole description of it."""
    values = _values(BindingSchema, actor, data)
    credentials = {each.name: each for each in values["resource"].credentials.all()}
    chosen = (values.pop("credential", None) or {}).get("name")
    if chosen is None and len(credentials) > 1:
        raise Invalid({"credential": f"Choose one of: {', '.join(credentials)}."})
    values["credential"] = credentials[chosen] if chosen else next(iter(credentials.values()), None)
    defaults = {f.name: f.get_default() for f in Binding._meta.fields if f.has_default()}
    return {**defaults, **values}


def entry_values(actor: Actor, data: Any) -> dict[str, Any]:
    """An entry of a delegate scope, as it is stored."""
    values = _values(EntrySchema, actor, data)
    if (data.get("scope") or {}).get("delegate") == []:  # Left out, it would set no limit.
        values["scope"]["delegate"] = []
    return {key: value for key, value in values.items() if value} | {
        "resource": values["resource"].name
    }


def _values(schema: Any, actor: Actor, data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise Invalid("Expected a mapping that names a resource.")
    resource = validate(_Target, {"resource": data.get("resource")}, actor=actor)["resource"]
    if resource.type not in types:
        raise Invalid({"resource": f"The type {resource.type} is not installed."})
    values = validate(schema, data, actor=actor, resource=resource)
    # An empty field sets no limit, but a zero does.
    given = values.get("scope", {}).items()
    values["scope"] = {k: v for k, v in given if v is not False and v not in (None, "", [], {})}
    return values


class _Target(Schema):
    resource = Named(in_workspace)
