"""Celery only wakes claimants: both tasks hand their work to the process's event loop."""

from celery import Celery

from monstrum.core import work

app = Celery("monstrum")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
app.task(name=work.RUN_TASK)(work.start)
app.task(name=work.TICK_TASK)(work.tick)
