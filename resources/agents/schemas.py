from rest_framework import serializers

from monstrum.core.errors import Invalid
from monstrum.core.schema import ModelSchema, Name
from resources.agents.models import Agent


class AgentSchema(ModelSchema):
    name = Name(max_length=30, style={"placeholder": "office", "width": 4})
    description = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=500,
        style={"placeholder": "Where it runs", "width": 8},
    )

    class Meta:
        model = Agent
        fields = ["name", "description"]

    def validate_name(self, name: str) -> str:
        if not self.instance:
            return self.unique(self.context["others"], "name", name)
        if name.casefold() != self.instance.name.casefold():
            raise Invalid("An Agent keeps its name, because its resources refer to it.")
        return self.instance.name
