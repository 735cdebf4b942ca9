from rest_framework import serializers

from monstrum.core.schema import Schema, Text


class DenySchema(Schema):
    note = Text(max_length=1000, help_text="Kept in the log. After a denial the bot reads it.")


class ApproveSchema(DenySchema):
    for_conversation = serializers.BooleanField(
        default=False, help_text="Also allow this tool for the rest of the conversation."
    )
