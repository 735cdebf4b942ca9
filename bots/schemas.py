from functools import cached_property
from typing import Any

from django.utils.text import slugify
from rest_framework import serializers

from bots import access, looks
from bots.models import Bot, BotGroup
from monstrum.core.actor import permissions
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, Dollars, ModelSchema, Named, Schema, Text
from monstrum.providers import services as providers
from monstrum.workspaces import gates
from monstrum.workspaces.models import UserRole

MODEL_FIELDS = {"provider": "model", "fallback_provider": "fallback_model"}


def _limit(label: str, most: int, help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(
        label=label,
        min_value=1,
        max_value=most,
        required=False,
        help_text=help_text,
        style={"width": 4},
    )


def _dollars(label: str, help_text: str) -> Dollars:
    return Dollars(label=label, help_text=help_text, style={"placeholder": "No limit", "width": 6})


def _model(follows: str) -> dict[str, Any]:
    return {"style": {"template": "bots/_model.html", "follows": follows, "width": 6}}


def free_slug(others: Any, name: str) -> str:
    stem = slugify(name) or slugify(name, allow_unicode=True) or "bot"
    near = others.filter(slug__istartswith=stem[:90]).values_list("slug", flat=True)
    taken = {slug.lower() for slug in near}
    candidates = (stem[:100], *(f"{stem[:90]}-{n}" for n in range(2, len(taken) + 2)))
    return next(slug for slug in candidates if slug not in taken)


class BotSchema(ModelSchema):
    """A bot as the actor's workspace sees it."""

    slug = serializers.SlugField(
        max_length=100,
        allow_unicode=True,
        required=False,
        help_text="Its name in addresses, and its model name in the OpenAI API.",
        style={"width": 6},
    )
    description = Text(
        rows=2,
        max_length=2000,
        help_text="One or two sentences on its job. The model reads this too.",
    )
    system_prompt = Text(
        rows=6,
        max_length=200_000,
        placeholder="You are a careful operations engineer.",
        help_text="Replaces the base template only. The description and its resources are always added.",
    )
    provider = Named(
        providers.in_workspace,
        label="LLM provider",
        required=False,
        allow_null=True,
        style={"placeholder": "Use workspace default provider", "width": 6},
    )
    temperature = serializers.FloatField(
        min_value=0,
        max_value=2,
        required=False,
        allow_null=True,
        help_text="Lower is steadier. Empty uses the model's own.",
        style={"width": 4},
    )
    fallback_provider = Named(
        providers.in_workspace,
        required=False,
        allow_null=True,
        style={"placeholder": "The same provider", "width": 6},
    )
    monthly_budget_usd = _dollars(
        "Monthly budget (USD)", "Warns at 80%, and stops at 100% until the next month."
    )
    task_budget_usd = _dollars("Budget for one task (USD)", "Work that it delegates counts too.")
    max_iterations = _limit("Max iterations", 200, "Model calls in one task.")
    max_output_tokens = _limit("Max output tokens", 1_000_000, "For one model call.")
    timeout_seconds = _limit("Timeout (seconds)", 24 * 3600, "For one task.")

    greeting = Text(rows=2, max_length=4000, help_text="The opener that it sends in a new chat.")
    icon = Choice(looks.ICONS, required=False, style={"template": "bots/_icons.html"})
    color = Choice(
        [*looks.COLORS],
        label="Colour",
        required=False,
        style={"template": "bots/_colors.html", "fills": looks.COLORS},
    )
    scope = Choice(
        [("workspace", "This workspace"), ("global", "Every workspace")],
        label="Available in",
        required=False,
        help_text="Its bindings, memories, conversations and budget stay per workspace.",
        style={"width": 6},
    )
    group = serializers.CharField(
        max_length=60,
        required=False,
        allow_null=True,
        allow_blank=True,
        help_text="A new name makes a new group.",
        style={"placeholder": "Ungrouped", "list": "groups", "width": 6},
    )
    position = serializers.IntegerField(
        min_value=0, max_value=1_000_000, required=False, allow_null=True
    )
    allowed_roles = serializers.ListField(child=serializers.CharField(), required=False)
    allowed_permissions = serializers.ListField(required=False)
    system = serializers.CharField(source="system_key", read_only=True)

    class Meta:
        model = Bot
        fields = [
            *("name", "slug", "description", "system_prompt", "status"),
            *("provider", "model", "temperature"),
            *("max_iterations", "max_output_tokens", "timeout_seconds"),
            *("fallback_provider", "fallback_model", "lock_model"),
            *("monthly_budget_usd", "task_budget_usd"),
            *("reasoning_mode", "auto_memory", "self_scheduling", "read_only", "greeting"),
            *("icon", "color", "scope", "group", "position"),
            *("restricted", "allowed_roles", "allowed_permissions", "system", "version"),
        ]
        extra_kwargs = {
            "name": {"style": {"placeholder": "Ops Inspector", "width": 6}},
            "status": {
                "help_text": "Paused takes no new tasks. Disabled also cancels those under way.",
                "style": {"width": 6},
            },
            "model": _model("provider"),
            "fallback_model": {
                **_model("fallback_provider"),
                "help_text": "Answers when the first model keeps failing.",
            },
            "lock_model": {
                "label": "Lock Provider & Model",
                "help_text": "People cannot choose another model in their conversations.",
            },
            "reasoning_mode": {
                "help_text": "Reactive acts at once, planning writes a plan first, and adaptive also revises it.",
                "style": {"width": 6},
            },
            "auto_memory": {
                "label": "Auto memory extraction",
                "help_text": "Remembers what matters when a task or a session ends.",
            },
            "self_scheduling": {
                "label": "Self-created scheduled tasks",
                "help_text": "May schedule work for itself when someone asks it to.",
            },
            "read_only": {
                "label": "Read-only mode",
                "help_text": "It cannot change a repository's files. Its other tools stay as granted.",
            },
            "restricted": {
                "label": "Restrict who can use this bot",
                "help_text": "Choosing a role or a permission turns this on. With none, it is left to bot managers.",
            },
            "version": {"read_only": True},
        }

    @cached_property
    def roles(self) -> dict[str, str]:
        """The names of this workspace's user roles, by their gates."""
        actor = self.context.get("actor")
        rows = UserRole.objects.filter(workspace=actor.workspace_id) if actor else []
        return {gates.of_role(role.pk): role.name for role in rows}

    def get_fields(self) -> dict[str, Any]:
        choices = {"allowed_roles": [*self.roles.values()], "allowed_permissions": [*permissions]}
        if "actor" not in self.context:  # The API's description, which knows no workspace.
            del choices["allowed_roles"]
        lists = {
            name: serializers.ListField(child=Choice(among), required=False)
            for name, among in choices.items()
        }
        return {**super().get_fields(), **lists}

    def to_representation(self, bot: Bot) -> dict[str, Any]:
        here = self.context["actor"].workspace_id
        names = {gate.group.name for gate in bot.gates.all()}
        place = next((p for p in bot.placements.all() if p.workspace_id == here), None)
        shown = {
            **super().to_representation(bot),
            "group": place.group.name if place and place.group else None,
            "position": place.position if place else None,
            "allowed_roles": [name for gate, name in self.roles.items() if gate in names],
            "allowed_permissions": [k for k in permissions if gates.of_permission(k) in names],
        }
        for provider, model in MODEL_FIELDS.items():
            # A global bot's provider serves one workspace. The others use their defaults.
            if shown[provider] and getattr(bot, provider).workspace_id != here:
                shown |= {provider: None, model: ""}
        return shown

    def validate_temperature(self, value: float | None) -> float | None:
        if value != value:
            raise Invalid("A valid number is required.")
        return value

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        bot, actor = self.instance, self.context["actor"]
        was = bot.scope if bot else "workspace"
        scope = attrs.get("scope", was)
        if scope != was:
            actor.require(gates.SUPERUSER)
        others = Bot.objects.all() if scope == "global" else access.in_workspace(actor.workspace_id)
        # A built-in bot never takes a name away from anyone.
        built_in = bool(bot and bot.system_key)
        namesakes = others.exclude(system_key="") if built_in else others.filter(system_key="")
        for field, among in (("name", namesakes), ("slug", others)):
            if field in attrs or (bot and scope != was):
                with at(field):
                    self.unique(among, field, attrs.get(field) or getattr(bot, field))
        if bot is None and "slug" not in attrs:
            attrs["slug"] = free_slug(others, attrs["name"])
        return attrs


class GroupSchema(ModelSchema):
    class Meta:
        model = BotGroup
        fields = ["id", "name"]

    def validate_name(self, name: str) -> str:
        others = BotGroup.objects.filter(workspace=self.context["actor"].workspace_id)
        return self.unique(others, "name", name)


class ArrangementSchema(Schema):
    groups = serializers.ListField(
        child=serializers.CharField(max_length=60),
        required=False,
        help_text="Group names in their new order. Those left out follow.",
    )
    group = serializers.CharField(
        max_length=60, allow_null=True, allow_blank=True, default=None, help_text="Null: ungrouped."
    )
    bots = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Slugs to put in `group`, in this order. Its other bots follow.",
    )
