from django.urls import reverse

from bots.access import newest_bot
from monstrum.core.actor import Actor
from monstrum.core.console import Step
from resources.models import Binding, Resource


def _bind_url(actor: Actor) -> str:
    bot = newest_bot(actor)
    return reverse("binding-new", args=[bot.slug]) if bot else reverse("bot-new")


add_server = Step(
    "Add an SSH server",
    "Or any other resource. Its credential is encrypted, and no model ever sees it.",
    done=lambda actor: Resource.objects.filter(workspace=actor.workspace_id).exists(),
    url=lambda actor: reverse("resource-new", args=["ssh"]),
)
bind_it = Step(
    "Bind it to the bot",
    "Say which commands it may run, such as df * and cat /var/log/*.",
    done=lambda actor: Binding.objects.filter(resource__workspace=actor.workspace_id).exists(),
    url=_bind_url,
)
