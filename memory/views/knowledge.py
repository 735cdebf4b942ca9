"""A knowledge base's documents, the page that a citation opens, and the embedding model."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q, Sum
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from memory.knowledge import resource, services
from memory.models import Document, Original, Site
from memory.retrieval import embedding
from memory.retrieval import services as retrieval
from memory.schemas import EmbedderSchema
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of

PASSAGES_PER_PAGE = 20


def documents(request: ConsoleRequest, name: str) -> HttpResponse:
    """A fragment, which asks for itself again while there is work under way."""
    base = services.get_base(request.actor, name)
    rows, site = (
        services.readable_documents(request.actor, base),
        Site.objects.filter(pk=base.pk).first(),
    )
    unfinished = Q(status__in=[Document.Status.PENDING, Document.Status.INDEXING])
    totals = rows.aggregate(passages=Sum("passage_count"), busy=Count("pk", filter=unfinished))
    sitemap = base.config.get("sitemap")
    syncing = sitemap and (
        not site or site.requested or not site.synced_at or site.sitemap != sitemap
    )
    context = {
        "resource": base,
        "page": page_of(request, rows),
        "site": site,
        "syncing": syncing,
        "embedder": embedding.chosen(base.workspace_id),
        **totals,
    }
    return render(request, "memory/_documents.html", context)


@require_POST
def upload(request: ConsoleRequest, name: str) -> HttpResponse:
    base = services.get_base(request.actor, name)
    stored = services.upload(actor=request.actor, base=base, files=request.FILES.getlist("file"))
    messages.success(request, f"Files uploaded: {len(stored)}.")
    return redirect("resource", name)


@require_POST
def sync(request: ConsoleRequest, name: str) -> HttpResponse:
    services.sync_now(actor=request.actor, base=services.get_base(request.actor, name))
    return redirect("resource", name)


@require_POST
def search(request: ConsoleRequest, name: str) -> HttpResponse:
    base = services.get_base(request.actor, name)
    found = resource.try_search(
        actor=request.actor, base=base, data={"query": request.POST.get("query")}
    )
    return render(request, "memory/_found.html", {"found": found})


def document(request: ConsoleRequest, pk: int) -> HttpResponse:
    shown = services.get_document(request.actor, pk)
    asked = request.GET.get("passage", "")
    cited = int(asked) if asked.isdecimal() and len(asked) < 9 else 0
    passages = shown.passages.filter(edition=shown.edition).defer("terms", "vector")
    number = request.GET.get("page") or max(cited - 1, 0) // PASSAGES_PER_PAGE + 1
    page = Paginator(passages.order_by("position"), PASSAGES_PER_PAGE).get_page(number)
    return render(
        request, "memory/document.html", {"document": shown, "page": page, "cited": cited}
    )


def download(request: ConsoleRequest, pk: int) -> HttpResponse:
    shown = services.get_document(request.actor, pk)
    original = get_object_or_404(Original, pk=pk, document__synced=False)
    # Never under its own type: an uploaded page must not run as part of the console.
    headers = {"Content-Disposition": content_disposition_header(True, shown.name)}
    return HttpResponse(original.data, content_type="application/octet-stream", headers=headers)


@require_POST
def delete(request: ConsoleRequest, pk: int) -> HttpResponse:
    shown = services.get_document(request.actor, pk)
    services.delete(actor=request.actor, document=shown)
    messages.success(request, f"{shown} is deleted.")
    return redirect("resource", shown.resource.name)


def embeddings(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    embedder = retrieval.embedder_of(actor)
    form = Form(request, EmbedderSchema(embedder, context={"actor": actor}))
    if form.submit(lambda data: retrieval.choose(actor=actor, data=data)):
        messages.success(request, "The embedding model is saved.")
        return redirect("embeddings")
    context = {"form": form, "embedder": embedder, **retrieval.progress(embedder)}
    return render(request, "memory/embeddings.html", context)


@require_POST
def embed_again(request: ConsoleRequest) -> HttpResponse:
    retrieval.embed_again(actor=request.actor)
    return redirect("embeddings")
