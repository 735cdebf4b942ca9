from django.apps import AppConfig


class SchedulesConfig(AppConfig):
    name = "bots.schedules"

    def ready(self) -> None:
        from bots import registries
        from bots.runtime import hooks
        from bots.schedules import delivery, firing, manifest, services, tools
        from bots.schedules.targets import TaskTarget, targets
        from monstrum.core import work
        from monstrum.core.actor import permissions

        permissions.add("schedules.manage", "Create, edit and run scheduled tasks", order=50)
        targets.add("task", TaskTarget())
        work.jobs.add("schedules", work.Job(firing.dispatch, firing.due), order=10)
        work.chores.add("schedule history", firing.forget_old)
        hooks.task_finished.add("schedules", firing.task_finished)
        registries.tabs.add("bot-schedules", registries.Tab("Scheduled Tasks"), order=50)
        registries.parts.add("schedules", manifest.part, order=90)
        registries.tool_sources.add("schedules", tools.offers)
        registries.destinations.add("inbox", delivery.Inbox(), order=10)
        registries.dependents.add("schedules", services.dependents)
