import asyncio
from typing import Any

from django.db import transaction
from django.db.models import ProtectedError, QuerySet
from django.shortcuts import get_object_or_404

from monstrum.audit import log as audit
from monstrum.core import loop
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import validate
from monstrum.core.secrets import seal
from monstrum.providers.adapters import adapters
from monstrum.providers.choice import Model
from monstrum.providers.messages import Message, ModelError, Request, Text
from monstrum.providers.models import Provider
from monstrum.providers.schemas import ProviderSchema

TEST_SECONDS = 30


def in_workspace(actor: Actor) -> QuerySet[Provider]:
    return Provider.objects.filter(workspace=actor.workspace_id)


def managed(actor: Actor) -> QuerySet[Provider]:
    actor.require("providers.manage")
    return in_workspace(actor)


def get_provider(actor: Actor, name: str) -> Provider:
    return get_object_or_404(managed(actor), name=name)


@transaction.atomic
def save_provider(*, actor: Actor, provider: Provider | None, data: dict[str, Any]) -> Provider:
    others = managed(actor).exclude(pk=provider.pk if provider else 0)
    values = validate(ProviderSchema, data, provider, actor=actor)
    provider = provider or Provider(workspace_id=actor.workspace_id)
    if "api_key" in values:
        key = values["api_key"]
        values["api_key"] = seal(key, provider.owner, previous=provider.api_key) if key else ""
    elif (
        provider.api_key
        and actor.via != "cli"
        and values.get("base_url", provider.base_url) != provider.base_url
    ):
        raise Invalid({"api_key": "The base URL changed, so enter the API key again."})
    if values.get("default"):
        for other in others.filter(default=True):
            audit.save(actor, "provider", other, {"default": False})
    elif not others.filter(default=True).exists():
        values["default"] = True
    audit.save(actor, "provider", provider, values)
    return provider


@transaction.atomic
def delete_provider(*, actor: Actor, provider: Provider) -> None:
    actor.require("providers.manage")
    try:
        audit.delete(actor, "provider", provider)
    except ProtectedError as error:
        users = ", ".join(sorted(map(str, error.protected_objects)))
        raise Refused(
            f"{provider} is used by {users}. Choose another provider for them first."
        ) from None
    if provider.default and (successor := in_workspace(actor).first()):
        audit.save(actor, "provider", successor, {"default": True})


def effective_prices(provider: Provider) -> list[dict[str, Any]]:
    """For each listed model, what a small request pays now, and who says so."""
    rows = []
    for model in (Model(provider, name) for name in provider.model_names):
        rates, published = model.rates(), model.listing.vendor if model.listing else None
        rows.append(
            {
                "name": model.name,
                "source": "own" if "input_price" in model.settings else published,
                **{
                    f"{kind}_price": round(getattr(rates, kind), 6) if rates else None
                    for kind in ("input", "output", "cache_read", "cache_write")
                },
                "context_window": model.context_window,
                "max_output_tokens": model.max_output_tokens,
            }
        )
    return rows


def list_models(*, actor: Actor, provider: Provider) -> list[str]:
    actor.require("providers.manage")
    return _ask(provider, adapters[provider.kind].list_models(provider))


def fetch_models(*, actor: Actor, provider: Provider) -> int:
    """Add the models that the provider offers to its list, and return how many were new."""
    offered = dict.fromkeys(list_models(actor=actor, provider=provider))
    new = [{"name": name} for name in offered if name not in provider.model_names]
    save_provider(actor=actor, provider=provider, data={"models": provider.catalog + new})
    return len(new)


def test_connection(*, actor: Actor, provider: Provider) -> str:
    """Have the default model answer: some providers list their models for any key."""
    actor.require("providers.manage")
    if not provider.catalog:
        return f"Connected. It offers {len(list_models(actor=actor, provider=provider))} models."

    async def ignore(text: str) -> None:
        pass

    model = Model(provider, provider.model_names[0])
    request = Request(
        system="", messages=[Message("user", [Text("Say OK.")])], max_output_tokens=16
    )
    usage = _ask(provider, model.stream(request, ignore)).usage
    audit.record(actor, "provider.tested", model, {"tokens": usage.total if usage else None})
    return f"Connected. {model.name} answered."


def _ask(provider: Provider, work: Any) -> Any:
    try:
        return loop.call(asyncio.wait_for(work, TEST_SECONDS))
    except ModelError as error:
        raise Refused(str(error)) from None
    except TimeoutError:
        raise Refused(
            f"{provider} did not answer within {TEST_SECONDS} seconds. Check its base URL."
        ) from None
