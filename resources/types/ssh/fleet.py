"""The hosts of an SSH resource: its own, the rest of its fleet, and a jump host."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rest_framework import serializers

from bots.tools import Denied
from monstrum.core import schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.hosts import address_of

MAX_HOSTS = 200
_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,59}"


class _Address(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        host = super().to_internal_value(data)
        if not (address_of(host) or re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", host)):
            raise Invalid("Enter a host name or an address alone, with no user or port.")
        return host.strip("[]").lower()


class _Key(serializers.CharField):
    def __init__(self, placeholder: str = "Optional", **kwargs: Any) -> None:
        super().__init__(default="", allow_blank=True, style={"placeholder": placeholder}, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        from resources.types.ssh import client

        return client.public_key(super().to_internal_value(data))


def _port(**kwargs: Any) -> serializers.Field:
    return serializers.IntegerField(min_value=1, max_value=65535, **kwargs)


def _username(**kwargs: Any) -> serializers.Field:
    return serializers.CharField(max_length=100, **kwargs)


class Member(schema.Schema):
    host = _Address(max_length=253, label="Address", style={"placeholder": "10.0.1.6"})
    name = serializers.RegexField(
        rf"^{_NAME}\Z",
        label="Called",
        error_messages={"invalid": "Start with a letter; use letters, digits, - and _."},
        style={"placeholder": "web2"},
    )
    port = _port(required=False, label="SSH port", style={"placeholder": "Same"})
    username = _username(required=False, label="User", style={"placeholder": "Same"})
    host_key = _Key(label="Key")


class Jump(schema.Schema):
    host = _Address(max_length=253, required=False, label="Jump host", style={"width": 6})
    port = _port(default=22, label="Its port", style={"width": 2})
    username = _username(
        required=False, label="Its user", style={"placeholder": "Same", "width": 4}
    )
    host_key = _Key(label="Its host key")


class Config(schema.Schema):
    host = _Address(max_length=253, style={"placeholder": "10.0.1.5", "width": 6})
    port = _port(default=22, style={"width": 2})
    username = _username(style={"placeholder": "ops", "width": 4})
    host_key = _Key(
        "ssh-ed25519 AAAA...",
        help_text="Leave it empty: after you save, the server's key is shown for you to confirm.",
    )
    more_hosts = Member(
        many=True,
        required=False,
        max_length=MAX_HOSTS - 1,  # type: ignore[call-arg]
        label="More hosts, with the same credential",
    )
    jump = Jump(
        required=False,
        allow_null=True,
        label="Reach them through a jump host",
        help_text="It takes the same credential.",
        style={"template": "resources/_folded.html"},
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        jump, more = attrs.pop("jump", None) or {}, attrs.pop("more_hosts", [])
        if not jump.get("host") and (jump.get("username") or jump.get("host_key")):
            raise Invalid({"jump": {"host": "Enter the jump host's address."}})
        for name, count in Counter(each["name"].lower() for each in more).items():
            if count > 1:
                raise Invalid({"more_hosts": f"{name} is listed twice."})
        return (
            attrs
            | ({"more_hosts": more} if more else {})
            | ({"jump": jump} if "host" in jump else {})
        )


@dataclass(frozen=True)
class Host:
    name: str
    host: str
    port: int
    username: str
    host_key: str
    jump: "Host | None" = None

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def labels(self) -> list[str]:
        """What a host rule may match."""
        return [self.name.lower(), self.host] if re.fullmatch(_NAME, self.name) else [self.host]


def hosts_of(resource: Resource) -> list[Host]:
    """The resource's own host comes first, and bears its name unless another host does."""
    config = resource.config
    own = {key: config[key] for key in ("host", "port", "username", "host_key")}
    jump = Host(**own | config["jump"], name="jump host") if config.get("jump") else None
    more = [Host(**own | each, jump=jump) for each in config.get("more_hosts", ())]
    taken = any(each.name.lower() == resource.name.lower() for each in more)
    return [Host(**own, name=own["host"] if taken else resource.name, jump=jump), *more]


def everything(resource: Resource) -> list[Host]:
    """All that is sent the credential."""
    hosts = hosts_of(resource)
    return [hosts[0].jump, *hosts] if hosts[0].jump else hosts


def find(resource: Resource, wanted: str | None) -> Host:
    """By name, or else by address. The check and the executor both choose the host here."""
    hosts = hosts_of(resource)
    if not (text := (wanted or "").strip().lower()):
        return hosts[0]
    found = [h for h in hosts if h.name.lower() == text] or [h for h in hosts if h.host == text]
    if len(found) != 1:
        names = ", ".join(each.name for each in (found or hosts)[:30])
        problem = "is the address of several hosts" if found else "is not a host"
        raise Denied(f"{text[:100]} {problem} of {resource}. Name one of: {names}.")
    return found[0]
