"""Who is acting, in which workspace, with which rights."""

from dataclasses import dataclass, field
from typing import Self

from django.core.exceptions import PermissionDenied

from monstrum.core.registry import Registry

# Permission key -> what it lets a person do.
permissions = Registry[str]()


@dataclass(frozen=True)
class Actor:
    workspace_id: int
    name: str
    via: str  # console, api, cli or system
    user_id: int | None = None
    permissions: frozenset[str] = frozenset()
    role_ids: frozenset[int] = frozenset()
    is_superuser: bool = False  # False behind a scoped token, whoever owns it.
    scopes: frozenset[str] = frozenset()  # That token's. Empty when nothing narrows the account.
    # When set, every audited change is also described here: this is what `apply` prints.
    journal: list[str] | None = field(default=None, compare=False)

    @classmethod
    def system(cls, workspace_id: int, name: str = "system", via: str = "system") -> Self:
        """The platform itself. It has every right: never use it on behalf of a person."""
        return cls(workspace_id=workspace_id, name=name, via=via, is_superuser=True)

    def can(self, permission: str) -> bool:
        return self.is_superuser or permission in self.permissions

    def require(self, permission: str) -> None:
        if not self.can(permission):
            raise PermissionDenied(f"This needs the permission {permission}.")
