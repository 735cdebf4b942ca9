"""Changes to workflows and to their bindings."""

import base64
import secrets
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from bots.models import Bot
from bots.schedules.models import Schedule
from bots.schedules.senders import Sender
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.manifest import entries
from monstrum.core.schema import validate
from monstrum.core.secrets import seal
from workflows import runs, validation
from workflows.access import in_workspace
from workflows.models import Binding, Workflow
from workflows.schemas import UNBOUND, WorkflowBindingSchema, WorkflowSchema

ACTIVE = Workflow.Status.ACTIVE


@transaction.atomic
def save_workflow(
    *,
    actor: Actor,
    workflow: Workflow | None,
    data: dict[str, Any],
    based_on: Any = None,
    check_names: bool = True,
) -> Workflow:
    """`based_on` is the version that an editor loaded. Without `check_names`, the caller must
    call `check_references` before it commits."""
    actor.require("workflows.manage")
    if workflow:
        workflow = in_workspace(actor).select_for_update(no_key=True).get(pk=workflow.pk)
        if based_on not in (None, workflow.version):
            raise Refused("Someone else has saved this workflow meanwhile. Reload it first.")
    values = validate(WorkflowSchema, data, workflow, actor=actor)
    workflow = workflow or Workflow(workspace_id=actor.workspace_id)
    if secret := values.get("webhook_secret"):
        values["webhook_secret"] = seal(secret, workflow.owner, previous=workflow.webhook_secret)
    changed = {key for key, value in values.items() if getattr(workflow, key) != value}
    nodes, active = (
        values.get("nodes", workflow.nodes),
        values.get("status", workflow.status) == ACTIVE,
    )
    if (
        "nodes" in changed
        or (active and "status" in changed)
        or (secret and "webhook_secret" in changed)
    ):
        if any(node["type"] == "tool" for node in nodes):
            actor.require("resources.bind")
        values["sender"] = Sender.of(actor).stored
    if changed & {"nodes", "inputs"} and workflow.pk:
        values["version"] = workflow.version + 1
    if "name" in changed and workflow.pk:
        _schedules(workflow).update(workflow=values["name"])
    audit.save(actor, "workflow", workflow, values)
    if active and changed & {"nodes", "status"}:
        with at("nodes"):
            validation.check_graph(nodes)
        if check_names:
            check_references(actor, workflow)
    return workflow


def check_references(actor: Actor, workflow: Workflow) -> None:
    with at("nodes"):
        validation.check_references(actor, workflow.nodes)


def renew_webhook(*, actor: Actor, workflow: Workflow) -> str:
    """Turn the webhook on with a new secret, which is shown only now."""
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()
    save_workflow(actor=actor, workflow=workflow, data={"webhook_secret": secret})
    return secret


@transaction.atomic
def delete_workflow(*, actor: Actor, workflow: Workflow) -> None:
    """Its finished runs are kept."""
    actor.require("workflows.manage")
    if users := [f"{each} (bot {each.bot})" for each in _schedules(workflow)[:5]]:
        raise Refused(
            f"Scheduled tasks still run {workflow}: {', '.join(users)}. Change them first."
        )
    for run in workflow.runs.filter(finished_at=None):
        runs.abort(actor, run, "The workflow was deleted.")
    audit.delete(actor, "workflow", workflow)


def _schedules(workflow: Workflow) -> QuerySet[Schedule]:
    return Schedule.objects.filter(workspace=workflow.workspace_id, workflow=workflow.name)


def bindings_of(actor: Actor, bot: Bot) -> QuerySet[Binding]:
    rows = Binding.objects.filter(bot=bot, workflow__workspace=actor.workspace_id)
    return rows.select_related("workflow")


@transaction.atomic
def replace_bindings(*, actor: Actor, bot: Bot, items: Any) -> None:
    actor.require("bots.manage")
    actor.require("workflows.manage")
    old = {each.workflow_id: each for each in bindings_of(actor, bot)}
    commands = set()
    for index, item in entries(items, "workflow"):
        with at(index):
            values = validate(WorkflowBindingSchema, item, actor=actor)
            if values["command"] and values["command"] in commands:
                raise Invalid({"command": f"/{values['command']} starts another workflow."})
        commands.add(values["command"])
        if values["mode"] != UNBOUND:
            binding = old.pop(values["workflow"].pk, None) or Binding(bot=bot)
            if audit.save(actor, "workflow_binding", binding, values, bot_id=bot.pk):
                actor.require("resources.bind")  # It gives the bot a tool.
    for binding in old.values():
        audit.delete(actor, "workflow_binding", binding, bot_id=bot.pk)


def dependents(bot: Bot) -> Iterable[str]:
    rows = Workflow.objects.filter(**({"workspace": bot.workspace_id} if bot.workspace_id else {}))
    for workflow in rows:
        if any(node.get("bot") == bot.slug for node in workflow.nodes):
            yield f"The workflow {workflow} uses this bot, and will fail."
