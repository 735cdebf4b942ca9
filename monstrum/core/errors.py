"""How a service says no. Besides these it raises Django's `PermissionDenied` and `Http404`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rest_framework.exceptions import APIException, ValidationError

# Bad input. Give a message, or {field: message}.
Invalid = ValidationError


class Refused(APIException):
    """The input is fine, but it cannot be done now. The message says why and what to do next."""

    status_code = 409
    default_code = "refused"


def flatten(detail: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield (place, message) for a nested error; a place reads like `bindings[0].scope`."""
    if isinstance(detail, dict):
        for key, item in detail.items():
            if key == "non_field_errors":
                yield from flatten(item, path)
            else:
                step = f"[{key}]" if isinstance(key, int) else f".{key}" if path else key
                yield from flatten(item, path + step)
    elif isinstance(detail, list):
        for index, item in enumerate(detail):
            yield from flatten(item, path if isinstance(item, str) else f"{path}[{index}]")
    else:
        yield path, str(detail)


def describe(error: APIException) -> str:
    lines = (f"{place}: {text}" if place else text for place, text in flatten(error.detail))
    return "\n".join(lines)


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Report what goes wrong inside as bad input at this place of a larger document."""
    try:
        yield
    except (Invalid, Refused) as error:
        detail: Any = error.detail if isinstance(error, Invalid) else [error.detail]
        for key in reversed(place):
            detail = {key: detail}
        raise Invalid(detail) from None


def api_exception_handler(error: Exception, context: dict[str, Any]) -> Any:
    from django.db import IntegrityError
    from django.http import Http404
    from rest_framework.views import exception_handler

    if isinstance(error, Http404):
        error = Http404()  # A forbidden object and a missing one must read the same.
    elif isinstance(error, IntegrityError):
        error = Refused("Someone changed this at the same moment. Try again.")
    elif isinstance(error, RecursionError):
        error = Invalid("The request is nested too deeply.")
    return exception_handler(error, context)
