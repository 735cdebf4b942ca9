from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        from bots import registries
        from bots.runtime import hooks
        from bots.schedules.targets import targets
        from monstrum.core import console, work
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections
        from workflows import access, engine, manifest, runs, services, triggers

        permissions.add("workflows.run", "See and run active workflows", order=51)
        permissions.add("workflows.manage", "Create, edit, activate and run workflows", order=52)
        sections.add("workflows", manifest.section, order=60)
        work.jobs.add(engine.JOB, work.Job(engine.run, engine.due))
        hooks.task_finished.add("workflow steps", engine.task_moved)
        hooks.task_finished.add("workflow callers", runs.caller_finished)
        hooks.approval_requested.add("workflows", engine.approval_moved)
        hooks.approval_closed.add("workflows", engine.approval_moved)
        targets.add("workflow", triggers.ScheduleTarget())
        registries.tool_sources.add("workflows", triggers.offers)
        registries.commands.add("workflows", triggers.command)
        registries.parts.add("workflows", manifest.part, order=80)
        registries.dependents.add("workflows", services.dependents)
        registries.tabs.add("bot-workflows", registries.Tab("Workflows", "workflows.run"), order=55)
        link = console.NavItem("Workflows", "workflow", "workflows.run")
        console.navigation.add("workflows", link, order=15)
        waiting = console.Panel(
            "approvals",
            "workflows/_approvals.html",
            lambda request: {"steps": access.pending_approvals(request.actor)[:50]},
        )
        console.panels.add("workflow approvals", waiting)
