"""Finds what apps and plug-ins bring."""

from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pkgutil import iter_modules
from typing import Any

from django.conf import settings


def from_apps(module: str, name: str) -> Iterator[Any]:
    """Yield `<app>.<module>.<name>` for each of the project's apps that has it."""
    for app in settings.PROJECT_APPS:
        if find_spec(f"{app}.{module}") and hasattr(
            found := import_module(f"{app}.{module}"), name
        ):
            yield getattr(found, name)


def discover(package: str, name: str, *, entry_point: str) -> Iterator[Any]:
    """Yield `name` from each folder of `package`, then what other distributions register."""
    for module in iter_modules(import_module(package).__path__):
        if module.ispkg and hasattr(found := import_module(f"{package}.{module.name}"), name):
            yield getattr(found, name)
    for point in entry_points(group=entry_point):
        yield point.load()
