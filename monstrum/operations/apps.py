import os

from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "monstrum.operations"

    def ready(self) -> None:
        from bots.runtime import hooks

        if os.environ.keys() & {
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        }:
            from monstrum.operations import tracing

            hooks.task_finished.add("tracing", tracing.start())
