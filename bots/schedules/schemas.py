from datetime import UTC, datetime, time
from typing import Any

from rest_framework import serializers

from bots.runtime.tasks import MAX_MESSAGE_CHARACTERS
from bots.schedules import delivery, timing
from bots.schedules.models import Schedule
from bots.schedules.targets import targets
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, ModelSchema, Schema, Text

_FREQUENCIES = [(key, key.title()) for key in ("hourly", "daily", "weekly", "monthly")]
_WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
_NINE = time(9)
_THIRD: dict[str, Any] = {"required": False, "style": {"width": 4}}


class SimpleSchema(Schema):
    """Another way to give `cron`."""

    frequency = Choice([*_FREQUENCIES, ("cron", "Advanced (cron)")], style={"width": 4})
    minute = serializers.IntegerField(min_value=0, max_value=59, initial=0, **_THIRD)
    weekday = Choice([*enumerate(_WEEKDAYS)], label="Day of the week", initial=1, **_THIRD)
    day = serializers.IntegerField(
        label="Day of the month",
        help_text="31 is the last day of every month.",
        min_value=1,
        max_value=31,
        initial=1,
        **_THIRD,
    )
    time = serializers.TimeField(
        required=False, initial=_NINE, style={"widget": "time", "width": 4}
    )


class TimingSchema(Schema):
    simple = SimpleSchema(label="Schedule", required=False, write_only=True)
    cron = serializers.CharField(
        label="Cron expression",
        help_text="Minute, hour, day of month, month and day of week.",
        required=False,
        allow_blank=True,
        max_length=200,
        style={"placeholder": "0 9 * * 1-5"},
    )
    timezone = serializers.CharField(default="UTC", max_length=64, style={"list": "zones"})

    def validate_timezone(self, value: str) -> str:
        return timing.clean_zone(value)

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        simple = values.pop("simple", {"frequency": "cron"})
        if "frequency" not in simple:
            raise Invalid({"simple": {"frequency": "This field is required."}})
        if simple["frequency"] != "cron":
            values["cron"] = timing.from_simple(simple)
        if "cron" in values or not self.instance:
            with at("cron"):
                values["cron"] = timing.clean_cron(values.get("cron", ""))
        return values


class PreviewSchema(TimingSchema):
    after = serializers.DateTimeField(
        required=False, default_timezone=UTC, help_text="By default, now."
    )
    count = serializers.IntegerField(min_value=1, max_value=1000, default=5)

    def validate_after(self, value: datetime) -> datetime:
        if not 1970 <= value.year <= 3000:
            raise Invalid("Give a time between the years 1970 and 3000.")
        return value


class ScheduleSchema(TimingSchema, ModelSchema):
    name = serializers.CharField(max_length=100, style={"placeholder": "Daily inspection"})
    instruction = Text(
        placeholder="Check the servers and write a short report.",
        max_length=MAX_MESSAGE_CHARACTERS,
        help_text="A workflow gets this as input.text.",
    )
    workflow = serializers.CharField(label="Target", required=False, allow_blank=True)
    deliver_to = serializers.CharField(
        label="Deliver the result to", required=False, allow_blank=True, max_length=500
    )

    class Meta:
        model = Schedule
        fields = [
            *("name", "simple", "cron", "timezone"),
            *("workflow", "instruction", "deliver_to", "enabled"),
        ]

    def validate_name(self, value: str) -> str:
        return self.unique(self.context["siblings"], "name", " ".join(value.split()))

    def validate_workflow(self, value: str) -> str:
        if not value or value == getattr(self.instance, "workflow", None):
            return value
        names = [*targets["workflow"].names(self.context["actor"])]
        return Choice(names).to_internal_value(value)

    def validate_deliver_to(self, value: str) -> str:
        if value and value != getattr(self.instance, "deliver_to", None):
            delivery.check(self.context["actor"], value)
        return value

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        work = (values.get(k, getattr(self.instance, k, "")) for k in ("instruction", "workflow"))
        if not any(work):
            raise Invalid({"instruction": "Say what the bot should do, or choose a workflow."})
        return super().validate(values)


class ScheduleFormSchema(ScheduleSchema):
    """Offers the targets and destinations as lists."""

    def get_fields(self) -> dict[str, Any]:
        fields, actor = super().get_fields(), self.context["actor"]
        names = targets["workflow"].names(actor)
        lists = {
            "workflow": ("Send a task to the bot", {n: f"Run the workflow {n}" for n in names}),
            "deliver_to": ("Nowhere: keep it in the history", delivery.choices(actor)),
        }
        for name, (blank, choices) in lists.items():
            if current := getattr(self.instance, name, ""):
                choices.setdefault(current, current)
            fields[name] = Choice(
                [*choices.items()],
                label=fields[name].label,
                allow_blank=True,
                style={"placeholder": blank},
            )
        return fields
