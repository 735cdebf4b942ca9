from django.apps import AppConfig


class RuntimeConfig(AppConfig):
    name = "bots.runtime"

    def ready(self) -> None:
        from bots import registries
        from bots.runtime import approvals, conversations, planning, runner, tasks
        from monstrum.core import work
        from monstrum.core.actor import permissions

        permissions.add("approvals.decide", "Approve or deny tool calls", order=41)
        work.jobs.add("task", work.Job(runner.run, tasks.due))
        work.chores.add("approvals", approvals.expire_overdue)
        work.chores.add("conversations", conversations.end_idle)
        registries.tool_sources.add("plan", planning.offers, order=99)
        registries.prompt_sections.add("plan", planning.prompt_section, order=20)
