"""The input of resources and bindings. Their type-specific fields come from the type's declaration."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, Lines, ModelSchema, Name, Named, Schema, validate
from resources.discovery import operations_of
from resources.models import Binding, Resource
from resources.types import ResourceType, types


def in_workspace(actor: Actor) -> Any:
    return Resource.objects.filter(workspace=actor.workspace_id)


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


def resource_form(kind: ResourceType) -> Schema:
    """The console's form: the resource, its config and one credential."""
    own, form = ResourceSchema().get_fields(), Schema()
    secret = {"secret": kind.credential(label="Credential")} if kind.credential else {}
    for name in ("name", "description"):
        form.fields[name] = own[name]
    form.fields.update({"config": kind.config(label="Connection"), **secret})
    for name in ("timeout_seconds", "trusted"):
        form.fields[name] = own[name]
    return form


class BindingSchema(ModelSchema):
    """Give the resource in the context to get its own operations, credentials and scopes."""

    resource = Named(in_workspace)
    credential = serializers.CharField(source="credential.name", required=False, allow_null=True)
    operations = Lines()
    scope = serializers.DictField(required=False)
    ask = Lines(
        label="Always ask for",
        help_text="Operations or command rules, one per line, that a person confirms each time.",
    )

    class Meta:
        model = Binding
        fields = [
            "resource",
            "credential",
            "operations",
            "scope",
            "ask",
            "approval",
            "forbid_self_approval",
            "audience",
        ]
        extra_kwargs = {
            "approval": {"label": "Ask a person", "style": {"width": 6}},
            "audience": {"label": "Usable on behalf of", "style": {"width": 6}},
            "forbid_self_approval": {"label": "Nobody may approve their own request"},
        }

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        if resource := self.context.get("resource"):
            kind = types[resource.type]
            scope = Schema(required=False, label="Limits")
            for each in kind.scopes:
                scope.fields.update(each.fields(resource))
            names = [each.name for each in operations_of(resource, hidden=True)]
            fields["scope"] = scope
            fields["operations"] = serializers.ListField(
                child=Choice(names),
                required=False,
                label="Tools",
                help_text="Only ticked tools exist for the bot."
                if kind.discovers
                else "None ticked allows all.",
            )
            credentials = [credential.name for credential in resource.credentials.all()]
            fields["credential"] = Choice(
                credentials, source="credential.name", required=False, allow_null=True
            )
        return fields

    def validate_ask(self, entries: list[str]) -> list[str]:
        resource = self.context["resource"]
        names = {each.name for each in operations_of(resource, hidden=True)}
        for entry in entries:
            if entry not in names and not any(
                s.accepts_ask(entry) for s in types[resource.type].scopes
            ):
                raise Invalid(f"{entry} is not a tool of {resource}.")
        return entries


def binding_values(actor: Actor, data: Any) -> dict[str, Any]:
    """Every column of a binding, from one whole description of it."""
    if not isinstance(data, Mapping):
        raise Invalid("A binding is a mapping that names a resource.")
    resource = validate(_Target, {"resource": data.get("resource")}, actor=actor)["resource"]
    values = validate(BindingSchema, data, actor=actor, resource=resource)
    credentials = {credential.name: credential for credential in resource.credentials.all()}
    chosen = (values.pop("credential", None) or {}).get("name")
    if chosen is None and len(credentials) > 1:
        raise Invalid({"credential": f"Choose one of: {', '.join(credentials)}."})
    values["credential"] = credentials[chosen] if chosen else next(iter(credentials.values()), None)
    values["scope"] = {key: value for key, value in values.get("scope", {}).items() if value}
    defaults = {f.name: f.get_default() for f in Binding._meta.fields if f.has_default()}
    return {**defaults, **values}


class _Target(Schema):
    resource = Named(in_workspace)
