"""OpenTelemetry traces with the GenAI conventions, made from a finished task's timeline.

A run pays nothing while this is off. No span holds a prompt, an argument or a result.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from bots.history.models import Task
from monstrum.audit.models import Entry
from monstrum.providers.models import Provider

_PROVIDER_NAMES = {"anthropic": "anthropic", "gemini": "gcp.gemini"}


def start() -> Callable[[Task], None]:
    """Set up the exporter from the standard OTEL_ variables, and return the task listener."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise ImproperlyConfigured("Traces need the otel extra: uv sync --extra otel") from None
    provider = TracerProvider(resource=Resource.create({"service.name": "monstrum"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("monstrum")
    return lambda task: transaction.on_commit(lambda: _trace(tracer, task), robust=True)


def _trace(tracer: Any, task: Task) -> None:
    from opentelemetry import trace

    def span(
        operation: str,
        subject: str,
        start: int,
        error: str,
        parent: Any,
        attributes: dict[str, Any],
    ) -> Any:
        made = tracer.start_span(
            f"{operation} {subject}",
            context=trace.set_span_in_context(parent or trace.INVALID_SPAN),
            kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            start_time=start,
            attributes={"gen_ai.operation.name": operation, **attributes},
        )
        if error:
            made.set_attribute("error.type", error)
            made.set_status(trace.StatusCode.ERROR)
        return made

    agent = {
        "gen_ai.agent.name": task.bot_name,
        "gen_ai.conversation.id": str(task.conversation_id),
        "monstrum.task.id": str(task.pk),
    }
    ending = "" if task.status == Task.Status.COMPLETED else str(task.status)
    root = span("invoke_agent", task.bot_name, _nanos(task.created_at), ending, None, agent)
    kinds = dict(Provider.objects.filter(workspace=task.workspace_id).values_list("name", "kind"))
    for entry in Entry.objects.filter(task_id=task.pk):
        data, end = entry.data, _nanos(entry.at)
        begin = end - int(data.get("ms") or 0) * 10**6
        if entry.action in ("model.response", "model.failed"):
            provider, _, model = entry.target.partition("/")
            attributes = {
                "gen_ai.provider.name": _PROVIDER_NAMES.get(kinds.get(provider, ""), "openai"),
                "gen_ai.request.model": model,
                "gen_ai.usage.input_tokens": data["usage"]["input_tokens"],
                "gen_ai.usage.output_tokens": data["usage"]["output_tokens"],
            }
            span("chat", model, begin, "failed" if "error" in data else "", root, attributes).end(
                end
            )
        elif entry.action in ("tool.result", "tool.denied"):
            error = (
                "denied" if entry.action == "tool.denied" else "failed" if data["is_error"] else ""
            )
            attributes = {"gen_ai.tool.name": entry.target, "gen_ai.tool.call.id": data["call"]}
            span("execute_tool", entry.target, begin, error, root, attributes).end(end)
    root.end(_nanos(task.finished_at or task.created_at))


def _nanos(moment: datetime) -> int:
    return int(moment.timestamp() * 10**6) * 1000
