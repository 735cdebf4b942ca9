"""Which sites a bot may fetch from, and which fetches need no approval."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rest_framework import serializers
from yarl import URL

from bots.tools import Denied, Match
from monstrum.core import outbound, schema
from resources.models import Resource
from resources.scopes.base import Proposal, Scope, Used
from resources.scopes.hosts import HostRule, address_of, compile_host, labels_of
from resources.types.web import provenance


def reach_of(resource: Resource) -> outbound.Reach:
    return outbound.Reach(networks=tuple(resource.config["private_networks"]))


def parse_url(text: str) -> URL:
    try:
        url = URL(text.strip()).with_fragment(None)
        labels_of(url.raw_host or "")
    except ValueError:
        raise Denied("The URL cannot be read.") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise Denied("Give a full URL that starts with http:// or https://.")
    if url.raw_user or url.raw_password:
        raise Denied("A URL may not hold a user name or a password.")
    return url


@dataclass(frozen=True)
class Rules:
    allowed: dict[str, HostRule]
    ask: dict[str, HostRule]

    def admitting(self, url: URL) -> str:
        """The rule that names this URL's host, if one does. Raises `Denied` if none admits it."""
        fitting = [text for text, rule in self.allowed.items() if rule(url.raw_host or "")]
        if self.allowed and not fitting:
            raise Denied(f"No domain rule allows {url.raw_host}.")
        return next((text for text in fitting if text.strip("*.")), "")

    def why_ask(self, url: URL) -> str:
        asking = (text for text, rule in self.ask.items() if rule(url.raw_host or ""))
        return next((f"Fetching from {text} needs approval." for text in asking), "")


class Domains(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {
            "domains": schema.Lines(
                "*.debian.org",
                label="Allowed domains",
                each=compile_host,
                help_text="One per line. They hold for redirects too. Empty allows any public site.",
            )
        }

    def accepts_ask(self, rule: str) -> bool:
        return "." in rule and bool(compile_host(rule))

    def compile(self, scope: dict[str, Any], ask: list[str]) -> Rules:
        return Rules(
            {text: compile_host(text) for text in scope.get("domains", ())},
            {text: compile_host(text) for text in ask},
        )

    def check(self, rules: Rules, proposal: Proposal) -> Match | None:
        if proposal.operation != "web_fetch":
            return None
        url = parse_url(proposal.arguments["url"])
        rule = rules.admitting(url)
        if address := address_of(url.raw_host or ""):
            try:
                reach_of(proposal.resource).check(str(address))
            except outbound.Blocked as error:
                raise Denied(str(error)) from None
        if not rule and proposal.context.tainted:
            rule = provenance.voucher(proposal.context, url)
        return Match(rule, vouched=bool(rule), ask=rules.why_ask(url))

    def describe(self, scope: dict[str, Any]) -> str:
        domains = ", ".join(f"`{rule}`" for rule in scope.get("domains", ()))
        return f"Allowed domains: {domains}." if domains else ""

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        hosts = set()
        for call in calls:
            with suppress(Denied):
                hosts.add(parse_url(str(call.arguments.get("url", ""))).raw_host or "")
        # In a rule, a star would be a wildcard.
        exact = sorted(host for host in hosts if "*" not in host)
        return {"domains": exact} if exact else {}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        return super().widen(resource, scope, call) if scope.get("domains") else {}
