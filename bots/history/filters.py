import re

from django import forms
from django.db.models import Q, QuerySet
from django_filters import BooleanFilter, CharFilter, FilterSet, UUIDFilter

from bots.history.models import Task
from monstrum.core.text import storable


class _StorableField(forms.CharField):
    """Reads NUL as an instruction stores it, so that a search finds what was sent."""

    def to_python(self, value: str | None) -> str | None:
        return super().to_python(storable(value or ""))


class _Search(CharFilter):
    field_class = _StorableField


class TaskFilter(FilterSet):
    bot = CharFilter("bot__slug")
    search = _Search(method="by_words", help_text="Words of the instruction, or a task's id.")
    conversation = UUIDFilter("conversation")
    parent = UUIDFilter("parent")
    internal = BooleanFilter(
        method=lambda rows, name, value: rows, help_text="Also list housekeeping tasks."
    )

    class Meta:
        model = Task
        fields = ["status", "source"]

    def filter_queryset(self, queryset: QuerySet[Task]) -> QuerySet[Task]:
        rows = super().filter_queryset(queryset)
        return rows if self.form.cleaned_data.get("internal") else rows.filter(internal=False)

    def by_words(self, rows: QuerySet[Task], name: str, text: str) -> QuerySet[Task]:
        """Every word must appear, in any order and any letter case."""
        matches = Q()
        for word in text.split()[:10]:
            # SQLite's LIKE folds only ASCII letters.
            lookup = ("icontains", word) if word.isascii() else ("iregex", re.escape(word))
            matches &= Q((f"instruction__{lookup[0]}", lookup[1]))
        if re.fullmatch(r"[0-9a-fA-F-]{8,36}", text):
            matches |= Q(id__iendswith=text)
        return rows.filter(matches)
