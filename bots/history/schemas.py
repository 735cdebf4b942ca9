from rest_framework import serializers

from monstrum.core.schema import Schema, Text


class DenySchema(Schema):
    note = Text(max_length=1000, help_text="Kept in the log. After a denial the bot reads it.")


class ApproveSchema(DenySchema):
    for_conversation = serializers.BooleanField(
        default=False, help_text="Also allow this tool for the rest of the conversation."
    )


class InstructionSchema(Schema):
    instruction = Text(
        rows=6,
        placeholder="Check the disks on every web server, and sum up.",
        help_text="The bot starts with a fresh context and works on it in the background.",
    )


class PeriodSchema(Schema):
    days = serializers.IntegerField(min_value=1, max_value=366, default=30)
