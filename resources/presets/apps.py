from django.apps import AppConfig


class PresetsConfig(AppConfig):
    """Short ways to ordinary bindings: the Settings tab's pickers, templates, Develop Session."""

    name = "resources.presets"

    def ready(self) -> None:
        from monstrum.core.console import panels
        from resources import grants
        from resources.presets import develop, pickers, shipped, templates

        for key, template in shipped.TEMPLATES.items():
            templates.templates.add(key, template)
        grants.companions.add("develop", develop.offers, order=10)
        panels.add("pickers", pickers.panel, order=10)
        panels.add("bot-templates", templates.panel)
        panels.add("develop", develop.panel)
