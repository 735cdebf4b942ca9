from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "monstrum.audit"

    def ready(self) -> None:
        from monstrum.audit import chain
        from monstrum.core import work
        from monstrum.core.actor import permissions
        from monstrum.core.console import NavItem, navigation

        permissions.add("audit.view", "Read and export the audit log", order=42)
        link = NavItem("Audit Log", "scroll-text", "audit.view", "Workspace")
        navigation.add("audit", link, order=80)
        work.jobs.add("audit", work.Job(chain.run, chain.due))
