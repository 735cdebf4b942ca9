"""Host rules: names by label, addresses by octet or by network."""

import ipaddress
import re
from collections.abc import Callable

from monstrum.core.errors import Invalid
from resources.scopes import wildcards

HostRule = Callable[[str], bool]

_OCTETS = re.compile(r"[\d*]+(\.[\d*]+)+")
_NAME = re.compile(r"[a-z0-9_*-]+(\.[a-z0-9_*-]+)*")


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def labels_of(host: str) -> list[str]:
    """Lower case and ASCII, as the name is looked up."""
    return host.rstrip(".").encode("idna").decode().lower().split(".")


def compile_host(text: str) -> HostRule:
    """Raises `Invalid`. A leading `*.` stands for one label or more; any other `*` stays in its own."""
    if text == "*":
        return lambda host: True
    try:
        if "/" in text or address_of(text):
            network = ipaddress.ip_network(text.strip("[]"), strict=False)
            return lambda host: (address := address_of(host)) is not None and address in network
        if _OCTETS.fullmatch(text) and text.strip("*."):
            return _by_octet(text.split("."))
        labels = labels_of(text)
        if _NAME.fullmatch(".".join(labels)):
            return _by_label([label.split("*") for label in labels])
    except ValueError:
        pass
    raise Invalid(
        f"{text} is not a host rule. Write it like web1.example.org, *.example.org, 10.0.1.* or 10.0.0.0/16."
    )


def _by_octet(octets: list[str]) -> HostRule:
    if len(octets) != 4 or any(octet != "*" and int(octet) > 255 for octet in octets):
        raise ValueError

    def rule(host: str) -> bool:
        address = address_of(host)
        return isinstance(address, ipaddress.IPv4Address) and all(
            octet == "*" or int(octet) == byte
            for octet, byte in zip(octets, address.packed, strict=True)
        )

    return rule


def _by_label(patterns: list[list[str]]) -> HostRule:
    def rule(host: str) -> bool:
        if address_of(host):
            return False
        labels = labels_of(host)
        if patterns[0] == ["", ""]:
            labels = labels[-len(patterns) :]
        return len(labels) == len(patterns) and all(map(wildcards.matches, patterns, labels))

    return rule
