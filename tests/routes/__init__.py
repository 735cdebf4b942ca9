"""Who may reach each route. `tests/test_routes.py` walks these tables.

Each module has `ROUTES`. A key lists URL names, or patterns of `routing.py`, separated by spaces.
A module may have `stage(scene)`, which makes the objects that its routes name and puts their keys
in `scene`. Whatever is staged must point only at the tests' own servers.
"""

from dataclasses import dataclass, field
from enum import IntEnum

# Put these words in whatever is staged. The walk searches every answer for them.
OURS = "zebra"  # Belongs to the workspace: no outsider or visitor may see it.
PRIVATE = "okapi"  # Belongs to the owner: the viewer may not see it either.
SECRET = "narwhal"  # A credential: nobody may see it.


class Who(IntEnum):
    ANYONE = 0  # Also without signing in. If the address holds a key, that is the credential.
    MEMBER = 1  # Someone with `bots.view`.
    MANAGER = 2  # Needs a further permission, or to own the object.
    SUPERUSER = 3
    NOBODY = 4  # Needs a credential that no person has, such as a signature.


ANYONE, MEMBER, MANAGER, SUPERUSER, NOBODY = Who


@dataclass
class Route:
    read: Who
    args: str = ""  # The keys of the scene that fill the address, separated by spaces.
    write: Who | None = None  # For methods other than GET, when that differs.
    # Whether it names an object of the workspace. By default it does if it takes any key.
    ours: bool | None = None
    # Sent with methods other than GET. {keys} of the scene in it name objects of the workspace.
    body: dict = field(default_factory=dict)
    path: str = ""  # For a pattern, which has no name to reverse. It may hold {keys} too.
    upload: bool = False  # An API route that takes a multipart body.
    lasting: bool = False  # Another thread writes for it, so it cannot be rolled back.
