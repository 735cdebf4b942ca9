"""Runs one allowed call, and makes its result safe to store and to show to a model."""

import asyncio
import logging
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from bots.tools import Call, Grant, Offer, Output, Suspend, ToolError
from monstrum.core.secrets import UnreadableSecret, scrub
from monstrum.core.text import shorten, storable, storable_json

MAX_RESULT_CHARACTERS = 30_000

logger = logging.getLogger(__name__)


async def execute(call: Call, grant: Grant, offers: Iterable[Offer]) -> tuple[Output | None, float]:
    """The clean result, or None if the call suspended, and the seconds that it took.

    The secrets of all `offers` are scrubbed: one resource can reveal another's credential.
    """
    started = time.monotonic()
    grants = {grant, *(each for offer in offers for each in offer.grants)}
    try:
        async with asyncio.timeout(grant.timeout_seconds):
            output = await grant.execute(call)
    except Suspend:
        return None, 0
    except TimeoutError:
        waited = f"{time.monotonic() - started:.0f}"
        output = Output(
            f"The call timed out after {waited} s. Its outcome is unknown.", True, False
        )
    except (ToolError, UnreadableSecret) as error:
        output = Output(str(error), is_error=True)
    except Exception:
        logger.error(
            "%s failed\n%s", call.tool.name, scrub(traceback.format_exc(), _secrets(grants))
        )
        output = Output("The call failed unexpectedly. The server's log says why.", True, False)
    tainted = not grant.trusted if output.tainted is None else output.tainted
    return clean(output, tainted, _secrets(grants)), time.monotonic() - started


def clean(output: Output, tainted: bool, secrets: Iterable[Any] = ()) -> Output:
    text = shorten(scrub(output.text, secrets), MAX_RESULT_CHARACTERS)
    data = (
        _scrub_json(msgspec.to_builtins(storable_json(output.data)), secrets) if output.data else {}
    )
    final = output.final and storable(scrub(output.final, secrets))
    return Output(storable(text) or "(no output)", output.is_error, tainted, data, final)


def _scrub_json(value: Any, secrets: Iterable[Any]) -> Any:
    if isinstance(value, dict):
        return {key: _scrub_json(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrub_json(item, secrets) for item in value]
    return scrub(value, secrets) if isinstance(value, str) else value


def _secrets(grants: Iterable[Grant]) -> list[Any]:
    known: list[Any] = []
    for grant in grants:
        with suppress(UnreadableSecret):
            known += grant.secrets()
    return known
