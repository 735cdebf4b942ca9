import os

from django.apps import AppConfig
from django.conf import settings


class OperationsConfig(AppConfig):
    name = "monstrum.operations"

    def ready(self) -> None:
        from bots.runtime import hooks
        from monstrum.core import work
        from monstrum.operations import retention

        if settings.RETENTION_DAYS > 0:
            work.daemons.add("retention", retention.prune_regularly)
        if os.environ.keys() & {
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        }:
            from monstrum.operations import tracing

            hooks.task_finished.add("tracing", tracing.start())
