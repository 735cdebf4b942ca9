from django.apps import AppConfig


class CoreConfig(AppConfig):
    name = "monstrum.core"

    def ready(self) -> None:
        import monstrum.celery  # noqa: F401
        from monstrum.core import console, limits, work

        work.chores.add("rate-windows", limits.forget_past)

        console.navigation.add("home", console.NavItem("Home", "house"), order=0)
        console.navigation.add(
            "manifest",
            console.NavItem("Manifest", "file-code", "bots.manage", "Workspace"),
            order=90,
        )
        console.panels.add(
            "next-step", console.Panel("sidebar.top", "core/_next_step.html", console.next_step)
        )
