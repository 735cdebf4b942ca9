from django.db import models

from bots.history.models import Conversation
from resources.models import Resource


class DevelopSession(models.Model):
    """The repository that a conversation's owner chose to work on."""

    conversation = models.OneToOneField(
        Conversation, models.CASCADE, primary_key=True, related_name="+"
    )
    resource = models.ForeignKey(Resource, models.CASCADE, related_name="+")
