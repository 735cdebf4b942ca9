"""Keeps a knowledge base in step with a sitemap."""

import gzip
import io
import zlib
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone
from yarl import URL

from memory.knowledge import services
from memory.knowledge.formats import MEDIA_TYPES
from memory.models import Document, Site
from memory.retrieval.search import aside
from monstrum.audit import log as audit
from monstrum.core import leases, outbound, work
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.outbound import OutboundError
from resources.models import Resource

MAX_PAGES = 5000
MAX_SITEMAPS = 50
MAX_SITEMAP_BYTES = 20 * 2**20
MAX_ADDRESS_CHARACTERS = 600
_AFTER_FAILURE = timedelta(hours=1)


def _is_due(config: dict[str, Any], site: Site | None) -> bool:
    sitemap = config.get("sitemap", "")
    if site is None or not sitemap:
        return bool(sitemap or (site and site.sitemap))
    pause = _AFTER_FAILURE if site.error else timedelta(hours=config.get("sync_hours", 24))
    stale = site.synced_at is None or site.synced_at + pause < timezone.now()
    return site.requested or site.sitemap != sitemap or stale


def due() -> list[int]:
    bases = [*Resource.objects.filter(type=services.TYPE).values_list("pk", "config")]
    sites = Site.objects.in_bulk() if bases else {}
    return [pk for pk, config in bases if _is_due(config, sites.get(pk))]


@transaction.atomic
def _claim(key: str) -> Site | None:
    base = Resource.objects.filter(pk=key, type=services.TYPE).first()
    if not (base and _is_due(base.config, Site.objects.filter(resource=base).first())):
        return None
    Site.objects.get_or_create(resource=base)
    fresh = {"requested": False, "synced_at": None, "pages_done": 0, "pages_total": 0}
    if site := leases.claim(Site.objects.all(), key, **fresh):
        site.resource = base
    return site


async def sync(key: str) -> None:
    if not (site := await db(_claim, key)):
        return
    sitemap = site.resource.config.get("sitemap", "")
    with leases.hold(site), suppress(leases.LeaseLost):
        try:
            addresses = await pages_of(sitemap) if sitemap else []
            await db(leases.write, site, pages_total=len(addresses))
            for address in addresses:
                await db(_keep, site, address, *await _page(sitemap, address))
            listed = set(addresses)
            for pk, name in await db(_synced, site):
                if name not in listed:
                    await db(_remove, site, pk)
            error = ""
        except OutboundError as failure:  # Nothing is removed on the word of a broken sitemap.
            error = str(failure)
        await db(_finish, site, sitemap, error)


async def pages_of(sitemap: str) -> list[str]:
    """The addresses that a sitemap or a sitemap index lists on its own site."""
    queue, pages = [sitemap], dict[str, None]()
    for address in queue:
        response = await _get(sitemap, address, MAX_SITEMAP_BYTES)
        if response.status != 200:
            raise OutboundError(f"The sitemap {address} answered {response.status}.")
        nested, found = await aside(_locations, response.body, URL(sitemap))
        if nested:
            queue += [each for each in found if each not in queue]
        else:
            pages.update(dict.fromkeys(found))
        if len(queue) > MAX_SITEMAPS or len(pages) > MAX_PAGES:
            limits = f"{MAX_PAGES:,} pages or {MAX_SITEMAPS} sitemaps"
            raise OutboundError(f"The sitemap lists more than {limits}. Choose a narrower one.")
    if not pages:
        raise OutboundError(f"The sitemap lists no pages on {URL(sitemap).host}.")
    return [*pages]


def _on_site(home: URL, url: URL) -> bool:
    """The same host, with or without www, and the same port unless both are the usual ones."""
    hosts = {(each.host or "").removeprefix("www.") for each in (home, url)}
    usual = home.is_default_port() and url.is_default_port()
    return url.scheme in ("http", "https") and len(hosts) == 1 and (usual or home.port == url.port)


def _stay(home: URL, url: URL) -> None:
    # The administrator vouched for one host. What a sitemap or a redirect names is not theirs.
    if not _on_site(home, url):
        raise outbound.Blocked(f"It redirects to {url.host}, which is not the sitemap's site.")


async def _get(sitemap: str, address: str, limit: int = outbound.MAX_BYTES) -> outbound.Response:
    reach, allow = outbound.TYPED_BY_ADMINISTRATOR, partial(_stay, URL(sitemap))
    return await outbound.fetch("GET", address, reach=reach, allow=allow, max_bytes=limit)


def _locations(data: bytes, home: URL) -> tuple[bool, list[str]]:
    """Whether this is an index of other sitemaps, and the addresses in it."""
    from lxml import etree

    try:
        if data.startswith(b"\x1f\x8b"):  # The protocol allows sitemap.xml.gz.
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SITEMAP_BYTES + 1)
        if len(data) > MAX_SITEMAP_BYTES:
            raise OutboundError(f"The sitemap unpacks to over {MAX_SITEMAP_BYTES // 2**20} MB.")
        root = etree.fromstring(data.lstrip(), etree.XMLParser(resolve_entities=False))
        if (kind := etree.QName(root).localname) not in ("urlset", "sitemapindex"):
            raise ValueError
    except (etree.XMLSyntaxError, OSError, EOFError, zlib.error, ValueError):
        raise OutboundError("This is not an XML sitemap. It is often at /sitemap.xml.") from None
    found = []
    for location in root.iterfind("{*}*/{*}loc"):
        with suppress(ValueError):
            url = URL((location.text or "").strip()).with_fragment(None)
            if _on_site(home, url) and not url.user and len(str(url)) <= MAX_ADDRESS_CHARACTERS:
                found.append(str(url))
    return kind == "sitemapindex", found


async def _page(sitemap: str, address: str) -> tuple[str, bytes | None, str]:
    """The format, the bytes, and what went wrong. A page that is gone has no bytes and no error."""
    try:
        response = await _get(sitemap, address)
        media = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if response.status in (404, 410):
            return "", None, ""
        if response.status != 200:
            raise OutboundError(f"The page answered {response.status}.")
        if not (kind := MEDIA_TYPES.get(media)):
            raise OutboundError("The page is not HTML, PDF, DOCX, Markdown or text.")
        recoded = response.charset and kind not in ("pdf", "docx")
        return kind, response.text.encode() if recoded else response.body, ""
    except OutboundError as error:
        return "", None, str(error)


@transaction.atomic
def _keep(site: Site, address: str, kind: str, data: bytes | None, error: str) -> None:
    leases.write(site, pages_done=site.pages_done + 1)
    page: dict[str, Any] = {"resource": site.resource, "name": address}
    if data is not None:
        services.store(site.resource, address, kind, data, synced=True)
    elif error:  # What was read before stays searchable.
        failed = {"status": Document.Status.FAILED, "note": error, "lease_until": None}
        Document.objects.update_or_create(**page, defaults={**failed, "synced": True})
    else:
        Document.objects.filter(**page).delete()


def _synced(site: Site) -> list[tuple[int, str]]:
    return [*Document.objects.filter(resource=site.pk, synced=True).values_list("pk", "name")]


@transaction.atomic
def _remove(site: Site, pk: int) -> None:
    leases.write(site)
    Document.objects.filter(pk=pk).delete()


@transaction.atomic
def _finish(site: Site, sitemap: str, error: str) -> None:
    leases.write(site, sitemap=sitemap, error=error, synced_at=timezone.now(), lease_until=None)
    actor, facts = (
        Actor.system(site.resource.workspace_id),
        {"pages": site.pages_done, "error": error},
    )
    audit.record(actor, "site.failed" if error else "site.synced", site.resource, facts)


job = work.Job(sync, due)
