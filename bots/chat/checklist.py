from django.urls import reverse

from bots.access import newest_bot
from bots.history.access import visible_tasks
from monstrum.core.actor import Actor
from monstrum.core.console import Step


def _url(actor: Actor) -> str:
    bot = newest_bot(actor)
    return reverse("bot", args=[bot.slug]) if bot else reverse("bots")


step = Step(
    "Ask it something",
    "Try “How full are the disks?”, then ask for something that you did not allow.",
    done=lambda actor: visible_tasks(actor).filter(status="completed").exists(),
    url=_url,
)
