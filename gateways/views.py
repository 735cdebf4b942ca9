from typing import Any

from django.contrib import messages
from django.db.models import Count, F, OuterRef, Q, Subquery
from django.db.models.functions import Now
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from bots.pages import open_tab, render_tab
from gateways import connections, senders, services
from gateways.channels import channels
from gateways.models import Gateway, Outbound, Sender
from gateways.schemas import ChatSchema, CodeSchema, SenderSchema, channel_named, form_schema
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from monstrum.core.schema import validate

TAB = "bot-channels"
PAGE_SIZE = 50
_TONES = {"connected": "ok", "connecting": "pending", "retrying": "warning", "delivered": "ok"}
_SECTIONS = {
    "gateway": "Set-up",
    "gateway-people": "People",
    "gateway-chats": "Chats",
    "gateway-received": "Received",
    "gateway-log": "Delivery log",
}


def _open(request: ConsoleRequest, slug: str, name: str) -> Gateway:
    return services.get_gateway(request.actor, open_tab(request, slug, TAB), name)


def _shown(gateway: Gateway) -> dict[str, Any]:
    word, error = connections.state_of(gateway)
    return {
        "gateway": gateway,
        "channel": _facts(gateway.kind),
        "withheld": senders.withheld(gateway),
        "state": {"word": word, "tone": _TONES.get(word, word), "error": error},
        "webhook_url": gateway.webhook_url if gateway.kind.takes_webhooks(gateway.config) else "",
    }


def _facts(kind: Any) -> dict[str, Any]:
    """A template would call the class itself."""
    names = ("key", "label", "icon", "description", "guide", "has_people")
    return {name: getattr(kind, name) for name in names}


def _page(
    request: ConsoleRequest, gateway: Gateway, template: str, rows: Any = (), **context: Any
) -> HttpResponse:
    sections = {
        name: label
        for name, label in _SECTIONS.items()
        if gateway.kind.has_people or name != "gateway-people"
    }
    page = page_of(request, rows, PAGE_SIZE)
    context = {**_shown(gateway), "sections": sections, "page": page, **context}
    return render_tab(request, gateway.bot, TAB, f"gateways/{template}.html", context)


def index(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    gateways = services.managed(request.actor, bot)
    asking = Q(people__code__isnull=False, people__code_expires_at__gt=Now())
    failed = Outbound.objects.filter(gateway__in=gateways, status=Outbound.Status.FAILED)
    failures = dict(failed.order_by().values_list("gateway").annotate(Count("pk")))
    rows = [
        {**_shown(gateway), "failures": failures.get(gateway.pk)}
        for gateway in gateways.annotate(asking=Count("people", asking)).order_by("name")
    ]
    return render_tab(request, bot, TAB, "gateways/index.html", {"rows": rows})


def _form(request: ConsoleRequest, kind: Any, gateway: Gateway | None) -> Form:
    wanted = {
        "name": not gateway,
        "senders": kind.has_people,
        "match_email": kind.knows_emails,
        "config": True,
        "secret": True,
    }
    initial = (
        {"name": ""}
        if gateway is None
        else {name: getattr(gateway, name) for name in wanted if name != "secret"}
    )
    schema = form_schema(kind)
    schema.fields["name"].style["placeholder"] = kind.key
    return Form(request, schema, initial, [name for name in wanted if wanted[name]])


def add(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    if "type" not in request.GET:
        offered = {"channels": [*map(_facts, channels.values())]}
        return render_tab(request, bot, TAB, "gateways/choose.html", offered)
    kind = channel_named(request.GET["type"])
    form = _form(request, kind, None)
    if gateway := form.submit(
        lambda data: services.save_gateway(
            actor=request.actor,
            bot=bot,
            gateway=None,
            data={"name": kind.key, **data, "type": kind.key},
        )
    ):
        messages.success(request, f"{gateway} is saved. Finish its set-up, then test it.")
        return redirect("gateway", slug, gateway.name)
    context = {"form": form, "channel": _facts(kind), **kind.guide_context(bot.name, {}, "")}
    return render_tab(request, bot, TAB, "gateways/add.html", context)


def edit(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway = _open(request, slug, name)
    form = _form(request, gateway.kind, gateway)
    if form.submit(
        lambda data: services.save_gateway(
            actor=request.actor, bot=gateway.bot, gateway=gateway, data=data
        )
    ):
        messages.success(request, f"{gateway} is saved.")
        return redirect("gateway", slug, name)
    guide = gateway.kind.guide_context(gateway.bot.name, gateway.config, gateway.webhook_url)
    return _page(request, gateway, "edit", form=form, **guide)


def state(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    return render(request, "gateways/_state.html", _shown(_open(request, slug, name)))


@require_POST
def test(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    text = services.test_connection(actor=request.actor, gateway=_open(request, slug, name))
    return render(request, "core/success.html", {"text": text})


@require_POST
def switch(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway, data = _open(request, slug, name), {"enabled": "enable" in request.POST}
    services.save_gateway(actor=request.actor, bot=gateway.bot, gateway=gateway, data=data)
    messages.success(request, f"{gateway} is {'enabled' if gateway.enabled else 'disabled'}.")
    return redirect(TAB, slug)


@require_POST
def delete(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    services.delete_gateway(actor=request.actor, gateway=_open(request, slug, name))
    messages.success(request, f"{name} is deleted.")
    return redirect(TAB, slug)


def people(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway, actor = _open(request, slug, name), request.actor
    form = Form(request, SenderSchema(), {"status": Sender.Status.ALLOWED})

    def change(data: dict[str, Any]) -> Sender:
        data = {key: value for key, value in data.items() if value}
        if "unlink" not in request.POST:
            return services.save_sender(actor=actor, gateway=gateway, data=data)
        sender = get_object_or_404(
            gateway.people, external_id=validate(SenderSchema, data)["external_id"]
        )
        senders.unlink(actor=actor, sender=sender)
        return sender

    if sender := form.submit(change):
        messages.success(request, f"{sender} is saved.")
        return redirect(request.get_full_path())
    waiting_first = (F("code").desc(nulls_last=True), "name", "id")
    rows = gateway.people.select_related("user").order_by(*waiting_first)
    return _page(request, gateway, "people", rows, form=form)


def chats(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway = _open(request, slug, name)
    form = Form(request, ChatSchema())
    if chat := form.submit(
        lambda data: services.save_chat(actor=request.actor, gateway=gateway, data=data)
    ):
        messages.success(request, f"{chat} is saved.")
        return redirect(request.get_full_path())
    return _page(request, gateway, "chats", gateway.chats.all(), form=form)


def log(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway = _open(request, slug, name)
    rows = gateway.outbox.all()
    if "failed" in request.GET:
        rows = rows.filter(status=Outbound.Status.FAILED)
    titles = gateway.chats.filter(external_id=OuterRef("line")).values("title")
    return _page(request, gateway, "log", rows.annotate(chat=Subquery(titles)))


@require_POST
def resend(request: ConsoleRequest, slug: str, name: str, pk: int) -> HttpResponse:
    delivery = get_object_or_404(_open(request, slug, name).outbox, pk=pk)
    services.resend(actor=request.actor, delivery=delivery)
    messages.success(request, "It is being sent again.")
    return redirect("gateway-log", slug, name)


def received(request: ConsoleRequest, slug: str, name: str) -> HttpResponse:
    gateway = _open(request, slug, name)
    names = gateway.people.filter(external_id=OuterRef("sender")).values("name")
    rows = gateway.inbox.defer("message").annotate(name=Subquery(names))
    return _page(request, gateway, "received", rows)


def link(request: ConsoleRequest) -> HttpResponse:
    """A code is entered, then confirmed: whoever holds its account gets this person's rights."""
    form = Form(request, CodeSchema())
    sender = form.submit(
        lambda data: senders.find_code(request.actor, validate(CodeSchema, data)["code"])
    )
    if sender and "confirm" in request.POST:
        senders.link(actor=request.actor, sender=sender)
        messages.success(request, f"{sender} now acts as you.")
        return redirect("link")
    context = {
        "form": form,
        "sender": sender,
        "links": senders.links_of(request.actor),
        "withheld": senders.withheld(sender.gateway) if sender else [],
    }
    return render(request, "gateways/link.html", context)


@require_POST
def unlink(request: ConsoleRequest, pk: int) -> HttpResponse:
    sender = get_object_or_404(senders.links_of(request.actor), pk=pk)
    senders.unlink(actor=request.actor, sender=sender)
    messages.success(request, f"{sender} is unlinked.")
    return redirect("link")
