from typing import Any

from rest_framework import serializers

from memory.models import Embedder, Memory, Policy, Revision
from memory.places import Place
from monstrum.core.errors import Invalid
from monstrum.core.schema import Choice, ModelSchema, Named, Schema, Text
from monstrum.providers.models import Provider

MAX_CONTENT_CHARACTERS = 2000
EMBEDDING_KINDS = ("openai", "openai-compatible")


class FactSchema(Schema):
    """What a model may say about an entry."""

    content = Text(
        rows=3,
        placeholder="Deploys happen on Tuesdays.",
        required=True,
        allow_blank=False,
        max_length=MAX_CONTENT_CHARACTERS,
    )
    category = Choice(
        Memory.Category.choices, required=False, initial="knowledge", style={"width": 6}
    )
    importance = serializers.IntegerField(
        min_value=1,
        max_value=10,
        required=False,
        initial=5,
        help_text="From 1 to 10. Rules, and entries of 8 or more, are always sent.",
        style={"width": 6},
    )


class Target(serializers.CharField):
    """The context holds the bot's `targets`."""

    def get_attribute(self, instance: Memory) -> str | None:
        return self.context["targets"].name(Place(instance.scope, instance.key))


class MemoryEntrySchema(FactSchema):
    """An entry as it is written, exported and imported."""

    scope = Choice(Memory.Scope.choices, required=False, initial="global", style={"width": 4})
    target = Target(
        required=False,
        allow_blank=True,
        allow_null=True,
        max_length=200_000,
        help_text="A name, a username, or a task's instruction or id. Empty for the global scope.",
        style={"width": 8, "list": "memory-targets"},
    )
    audience = Choice(Memory.Audience.choices, required=False, initial="members", label="Used for")
    source = Choice(Memory.Source.choices, required=False)  # type: ignore[assignment]
    unverified = serializers.BooleanField(required=False)


class MemorySchema(MemoryEntrySchema):
    id = serializers.IntegerField(read_only=True)
    deleted = serializers.BooleanField(read_only=True)
    version = serializers.IntegerField(read_only=True)
    conversation = serializers.UUIDField(source="conversation_id", read_only=True)
    task = serializers.UUIDField(source="task_id", read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    updated_at = serializers.DateTimeField(read_only=True)


class EntryVersionSchema(Schema):
    version = serializers.IntegerField(min_value=1, required=False, allow_null=True)


class EntryRevisionSchema(ModelSchema):
    class Meta:
        model = Revision
        fields = ["version", "action", "state", "actor", "conversation_id", "task_id", "at"]


class MemoryPolicySchema(ModelSchema):
    allowance_tokens = serializers.IntegerField(
        label="Token allowance",
        help_text="How much of each request memories may take.",
        min_value=100,
        max_value=20_000,
        required=False,
        style={"width": 6},
    )

    class Meta:
        model = Policy
        fields = ["allowance_tokens", "learn_from_strangers"]
        extra_kwargs = {
            "learn_from_strangers": {
                "help_text": "What they teach stays with that person or chat, as unverified notes."
            }
        }


def _providers(actor: Any) -> Any:
    return Provider.objects.filter(workspace=actor.workspace_id)


class EmbedderSchema(ModelSchema):
    provider = Named(
        _providers,
        required=False,
        allow_null=True,
        style={"width": 5, "placeholder": "None: keywords only"},
    )

    class Meta:
        model = Embedder
        fields = ["provider", "model"]
        extra_kwargs = {"model": {"style": {"width": 7, "placeholder": "text-embedding-3-small"}}}

    def validate_provider(self, provider: Provider | None) -> Provider | None:
        if provider and provider.kind not in EMBEDDING_KINDS:
            raise Invalid(f"{provider} has no /embeddings. Choose an OpenAI-compatible provider.")
        return provider

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        whole = {key: values.get(key, getattr(self.instance, key)) for key in self.Meta.fields}
        if whole["provider"] and not whole["model"]:
            raise Invalid({"model": "Name the provider's embedding model."})
        return whole if whole["provider"] else {"provider": None, "model": ""}
