"""The records around a tool call: the decision, the intent, and the result."""

from collections import Counter
from datetime import timedelta
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone

from bots.history.models import Approval, Message
from bots.runtime import claiming, guardian, hooks
from bots.runtime.guardian import Decision
from bots.runtime.state import Allowed, Run
from bots.tools import Call, Output, RunContext
from monstrum.core import prepared
from monstrum.providers.messages import ToolCall, ToolResult

MAX_CALLS_PER_REPLY = 32
MAX_REPEATS = 3

State = Message.State
# What the model reads if the call never gets further.
_MEANWHILE = {
    State.ASKING: "Not run: the call needed a person's approval and did not get it.",
    State.STARTED: "Outcome unknown: the call was interrupted, and may or may not have taken "
    "effect. Check before you repeat it.",
    State.WAITING: "Outcome unknown: the call had not finished.",
}
_STATES = {"allow": State.STARTED, "ask": State.ASKING, "deny": State.DENIED}


def admit(run: Run, calls: list[ToolCall]) -> list[Allowed]:
    """Put each of a reply's calls through the Guardian, and record what may now run."""
    context = _current(run)
    allowed = []
    for number, call in enumerate(calls, 1):
        if call.problem or number > MAX_CALLS_PER_REPLY:
            decision = Decision(
                "deny", call.problem or f"At most {MAX_CALLS_PER_REPLY} calls at once."
            )
        else:
            decision = _decide(run, context, call)
        state = _STATES[decision.verdict]
        row = run.say("tool", [_result(call, state, decision)], state=state)
        _log_decision(run, row, call, decision)
        if decision.verdict == "allow":
            allowed.append(_allowed(run, row, decision))
        elif decision.verdict == "ask":
            _request_approval(run, row, call, decision)
    return allowed


def open_rows(run: Run) -> list[Message]:
    return [row for row in run.own_messages() if row.state in _MEANWHILE]


def resume(run: Run) -> list[Allowed]:
    """Look at the calls that are neither running nor finished, and return those that can run."""
    rows = open_rows(run)
    if not rows:
        return []
    stored = Message.objects.select_related("approval").in_bulk([row.pk for row in rows])
    context = _current(run)
    allowed = []
    for row in rows:
        call, now = _call_of(run, row), stored[row.pk]
        decision = None
        if row.state == State.WAITING and now.state == State.DONE:  # Delivered meanwhile.
            row.state, row.parts, row.neutral = now.state, now.parts, now.neutral
            if now.data.get("tainted"):
                run.taint()
        elif row.state == State.ASKING:
            decision = _after_approval(run, context, call, now.approval)
        elif row.state == State.STARTED:  # Its process died.
            decision = _decide(run, context, call)
            tool = decision.tool if decision.verdict == "allow" else None
            if not (tool and (tool.read_only or tool.repeatable)):
                record_result(run, row, Output(_MEANWHILE[State.STARTED], is_error=True), 0)
                continue
        if decision:
            _store(
                row, _result(call, _STATES[decision.verdict], decision), _STATES[decision.verdict]
            )
            _log_decision(run, row, call, decision)
            if decision.verdict == "allow":
                allowed.append(_allowed(run, row, decision))
    return allowed


def record_result(run: Run, row: Message, output: Output | None, seconds: float) -> None:
    """Store what a call returned. None means that it suspended."""
    if output is None:
        # Its result may have been delivered already, and must not be overwritten.
        prepared.update(Message, {"id": row.pk, "state": State.STARTED}, {"state": State.WAITING})
        row.state = State.WAITING
        return
    if output.tainted:
        run.taint()
    run.final = "\n\n".join(filter(None, [run.final, output.final]))
    run.log("tool.result", result_of(row).name, ms=round(seconds * 1000), **finish_row(row, output))


def finish_row(row: Message, output: Output, **data: Any) -> dict[str, Any]:
    """Write a result into its row, and return what the timeline says about it."""
    result = msgspec.structs.replace(result_of(row), text=output.text, is_error=output.is_error)
    _store(row, result, State.DONE, data={**output.data, **data})
    return {
        "call": row.pk,
        "text": output.text,
        "is_error": output.is_error,
        "details": output.data,
    }


def result_of(row: Message) -> ToolResult:
    result = row.neutral.parts[0]
    assert isinstance(result, ToolResult)
    return result


def stuck_on(run: Run) -> str | None:
    """The tool whose identical call keeps failing, with nothing succeeding in between."""
    failures = Counter[tuple[str, bytes]]()
    for row in reversed(run.own_messages()):
        if row.role == "tool" and not result_of(row).is_error:
            break
        calls = row.neutral.calls
        failures.update({(c.name, msgspec.json.encode(c.arguments, order="sorted")) for c in calls})
    return next((name for (name, _), count in failures.items() if count >= MAX_REPEATS), None)


def _current(run: Run) -> RunContext:
    context = claiming.refresh(run)
    run.offers = guardian.resolve(context)
    return context


def _decide(run: Run, context: RunContext, call: ToolCall) -> Decision:
    waived = run.conversation.allowed_tools if context.audience == "members" else ()
    return guardian.decide(context, run.offers, call.name, call.arguments, waived)


def _after_approval(
    run: Run, context: RunContext, call: ToolCall, approval: Approval
) -> Decision | None:
    if approval.status == Approval.Status.PENDING:
        return None
    if approval.status == Approval.Status.EXPIRED:
        return Decision("deny", "Nobody approved the call in time.")
    if approval.status != Approval.Status.APPROVED:
        return Decision(
            "deny", f"{approval.decided_by} did not approve the call. {approval.note}".strip()
        )
    if approval.arguments != call.arguments or approval.tool != call.name:
        return Decision("deny", "The call is not the one that was approved.")
    now = _decide(run, context, call)  # The grants may have changed while it waited.
    if now.verdict == "deny":
        return now
    return Decision(
        "allow", f"Approved by {approval.decided_by}.", now.tool, now.grant, now.arguments
    )


def _request_approval(run: Run, row: Message, call: ToolCall, decision: Decision) -> None:
    assert decision.tool and decision.grant
    run.flush()
    approval = Approval.objects.create(
        workspace_id=run.task.workspace_id,
        task=run.task,
        message=row,
        tool=call.name,
        resource=decision.tool.resource,
        operation=decision.tool.operation,
        arguments=call.arguments,
        reason=decision.reason,
        forbid_self=decision.grant.forbid_self_approval,
        waivable=decision.waivable,
        expires_at=timezone.now() + timedelta(seconds=settings.APPROVAL_SECONDS),
    )
    run.log(
        "approval.requested", call.name, approval=approval.pk, call=row.pk, reason=decision.reason
    )
    for listener in hooks.approval_requested.values():
        listener(approval)


def _log_decision(run: Run, row: Message, call: ToolCall, decision: Decision) -> None:
    """For an allowed call, this entry is the record of intent."""
    tool, rewritten = decision.tool, decision.grant and decision.arguments != call.arguments
    run.log(
        {"allow": "tool.allowed", "ask": "tool.held", "deny": "tool.denied"}[decision.verdict],
        call.name,
        call=row.pk,
        resource=tool.resource if tool else None,
        operation=tool.operation if tool else None,
        arguments=call.arguments,
        **({"runs_as": decision.arguments} if rewritten else {}),
        reason=decision.reason,
        audience=run.context.audience,
        tainted=run.context.tainted,
    )
    if decision.verdict != "ask":
        run.usage["tool_calls" if decision.verdict == "allow" else "denials"] += 1


def _allowed(run: Run, row: Message, decision: Decision) -> Allowed:
    assert decision.tool and decision.grant
    return Allowed(
        row, Call(row.pk, run.context, decision.tool, decision.arguments), decision.grant
    )


def _result(call: ToolCall, state: State, decision: Decision) -> ToolResult:
    text = _MEANWHILE.get(state) or f"Denied: {decision.reason}"
    return ToolResult(call.id, call.name, text, is_error=True)


def _store(row: Message, result: ToolResult, state: State, **more: Any) -> None:
    row.state = state
    row.set_parts([result])
    prepared.update(Message, {"id": row.pk}, {"parts": row.parts, "state": state, **more})


def _call_of(run: Run, row: Message) -> ToolCall:
    call_id = result_of(row).call_id
    earlier = (each for each in reversed(run.own_messages()) if each.pk < row.pk)
    return next(call for each in earlier for call in each.neutral.calls if call.id == call_id)
