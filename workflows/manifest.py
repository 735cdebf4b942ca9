from functools import partial
from typing import Any

from bots.models import Bot
from bots.registries import Part
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries, reference
from workflows import access, services
from workflows.models import Workflow
from workflows.schemas import WorkflowBindingSchema, WorkflowSchema


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        old = access.in_workspace(actor).filter(name__iexact=item["name"]).first()
        with at(index):
            if "webhook_secret" in item:
                secret, stored = (
                    {"webhook_secret": item.pop("webhook_secret")},
                    old and old.webhook_secret,
                )
                item |= applying.secrets(secret, "workflow", item["name"], stored=bool(stored))
            new = services.save_workflow(actor=actor, workflow=old, data=item, check_names=False)
        same = old and (old.status, old.nodes) == (new.status, new.nodes)
        if new.status == Workflow.Status.ACTIVE and not same:
            # The bots' tools and channels are applied after the sections.
            applying.later.append(partial(_check, actor, new, index))


def _check(actor: Actor, workflow: Workflow, index: int) -> None:
    with at("workflows", index):
        services.check_references(actor, workflow)


def _export(actor: Actor) -> list[dict[str, Any]]:
    items = []
    for workflow in access.visible_workflows(actor):
        items.append(item := dict(WorkflowSchema(workflow).data))
        if workflow.webhook_secret:
            item["webhook_secret"] = reference("workflow", workflow.name, "webhook_secret")
    return items


def _apply_bindings(actor: Actor, bot: Bot, items: Any, applying: Applying) -> None:
    services.replace_bindings(actor=actor, bot=bot, items=items)


def _export_bindings(actor: Actor, bot: Bot) -> Any:
    if not actor.can("workflows.manage"):
        return None
    return [
        dict(WorkflowBindingSchema(each).data) for each in services.bindings_of(actor, bot)
    ] or None


section = Section(_apply, _export, "workflows.manage")
part = Part(_apply_bindings, _export_bindings)
