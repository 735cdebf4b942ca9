from django.apps import AppConfig


class SpendConfig(AppConfig):
    name = "bots.spend"

    def ready(self) -> None:
        from bots.spend import ledger, services
        from monstrum.core import console, manifest, work

        work.chores.add("reservations", ledger.charge_abandoned, order=10)
        manifest.sections.add("budget", services.section, order=15)
        link = console.NavItem("Budgets", "wallet", "bots.manage", "Workspace")
        console.navigation.add("budgets", link, order=72)
