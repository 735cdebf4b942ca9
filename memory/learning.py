"""What a model may do to memory, through a tool or an extraction: automatic entries, at home."""

from dataclasses import dataclass
from typing import Any

from django.db.models import F, QuerySet

from memory import entries
from memory.models import Memory, Revision
from memory.places import Place, shelf
from memory.retrieval.terms import terms_of

_REWORDED = 0.6  # The share of terms that two sentences have in common when they say the same.


@dataclass(frozen=True)
class Learner:
    """Call its methods inside a transaction."""

    author: entries.Author
    bot_id: int
    home: Place
    audience: str
    tainted: bool

    @property
    def shelf(self) -> str:
        return shelf(self.author.actor.workspace_id, self.bot_id, self.home, self.audience)

    def _entries(self) -> QuerySet[Memory]:
        return entries.of_bot(self.author.actor.workspace_id, self.bot_id)

    def own(self) -> QuerySet[Memory]:
        return self._entries().filter(shelf=self.shelf, source=Memory.Source.AUTO)

    def deleted_here(self, *, by_people: bool = False) -> list[str]:
        """Entries that this conversation had a part in, and that have been deleted."""
        touched = Revision.objects.filter(conversation_id=self.author.conversation_id)
        rows = self._entries().filter(
            deleted=True, scope=self.home.scope, key=self.home.key, pk__in=touched.values("memory")
        )
        if by_people:
            rows = rows.filter(revisions__version=F("version"), revisions__conversation_id=None)
        return [*rows.values_list("content", flat=True)]

    def would_revive(self, content: str, *, by_people: bool = False) -> bool:
        new = set(terms_of(content))
        return any(
            len(new & old) >= _REWORDED * len(new | old)
            for old in (set(terms_of(text)) for text in self.deleted_here(by_people=by_people))
        )

    def add(self, fact: dict[str, Any]) -> Memory:
        """Store a fact, or return the entry that says it already."""
        same = self._entries().filter(
            digest=entries.digest(self.home, fact["content"]),
            audience__in=[self.audience, Memory.Audience.EVERYONE],
            deleted=False,
        )
        if known := same.select_for_update().order_by("unverified").first():
            if known.unverified and not self.tainted and known.source == Memory.Source.AUTO:
                return entries.write(self.author, known, {**fact, "unverified": False})
            return known
        memory = Memory(workspace_id=self.author.actor.workspace_id, bot_id=self.bot_id)
        place = {"scope": self.home.scope, "key": self.home.key, "audience": self.audience}
        values = {**fact, **place, "source": Memory.Source.AUTO, "unverified": self.tainted}
        return entries.write(self.author, memory, values)
