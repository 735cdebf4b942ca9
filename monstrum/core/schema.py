"""One validation for the console, the API and the manifest: DRF serializers that services call.

A field's `style` tells the console how to draw it: `widget`, `placeholder`, `rows`, `width`
(in twelfths) or a `template` of its own.
"""

import difflib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from rest_framework import serializers
from yarl import URL

from monstrum.core.errors import Invalid
from monstrum.core.outbound import TYPED_BY_ADMINISTRATOR, Blocked


def unknown_key(key: object, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := difflib.get_close_matches(str(key).lower(), known, 1):
        return f"Unknown key. Did you mean {close[0]}?"
    return f"Unknown key. The keys here are: {', '.join(known) or 'none'}."


class _Strict(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            known = [name for name, field in self.fields.items() if not field.read_only]
            raise Invalid({str(key): [unknown_key(key, known)] for key in unknown})
        return super().to_internal_value(data)


class Schema(_Strict):
    """Refuses keys that it does not know."""


class Choice(serializers.ChoiceField):
    """Forgives letter case and stray spaces, and lists the choices when it refuses."""

    def to_internal_value(self, data: Any) -> Any:
        known, text = self.choice_strings_to_values, str(data).strip()
        if text == "" and self.allow_blank:
            return ""
        for key in (text, *(key for key in known if key.casefold() == text.casefold())):
            if key in known:
                return known[key]
        raise Invalid(f"{text} is not one of: {', '.join([*known][:30]) or '(there are none)'}.")


class ModelSchema(_Strict, serializers.ModelSerializer):
    serializer_choice_field = Choice

    def get_validators(self) -> list[Any]:
        return []  # Uniqueness is per workspace, which the input does not name: see `unique`.

    def get_uniqueness_extra_kwargs(self, names: Any, declared: Any, extra: Any) -> Any:
        return extra, {}

    def unique(self, others: Any, field: str, value: str) -> str:
        if (
            others.exclude(pk=getattr(self.instance, "pk", None))
            .filter(**{f"{field}__iexact": value})
            .exists()
        ):
            raise Invalid(f"The {field} {value} is taken. Choose another.")
        return value


def validate(schema: Any, data: Any, instance: Any = None, **context: Any) -> dict[str, Any]:
    """Return clean values or raise `Invalid`. With an `instance`, what is left out stays."""
    checked = schema(instance, data=data, partial=instance is not None, context=context)
    checked.is_valid(raise_exception=True)
    return checked.validated_data


class Name(serializers.RegexField):
    """A name that can stand in a URL."""

    def __init__(self, **kwargs: Any) -> None:
        message = "Use letters, digits, spaces, dots, dashes and underscores."
        kwargs = {"max_length": 60, "error_messages": {"invalid": message}, **kwargs}
        super().__init__(r"^\w[\w. -]*\Z", **kwargs)


class Text(serializers.CharField):
    """Several lines, possibly empty."""

    def __init__(self, rows: int = 4, placeholder: str = "", **kwargs: Any) -> None:
        style = {"widget": "textarea", "rows": rows, "placeholder": placeholder}
        super().__init__(**{"required": False, "allow_blank": True, "style": style, **kwargs})

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(data).replace("\r\n", "\n")


class Secret(Text):
    """Never sent back. Leaving it out, or blank in a form, keeps what is stored."""

    def __init__(self, rows: int = 1, **kwargs: Any) -> None:
        super().__init__(**{"write_only": True, "max_length": 20_000, **kwargs})
        self.style = {"widget": "secret", "rows": rows}
        self.trim_whitespace = kwargs.get("trim_whitespace", True)

    def to_internal_value(self, data: Any) -> str:
        value = super().to_internal_value(data)
        if self.style["rows"] == 1 and not value.isprintable():
            raise Invalid("This holds a line break or a control character. Paste it again.")
        return value


class Lines(serializers.ListField):
    """A list of short texts: one per line in a form."""

    def __init__(self, placeholder: str = "", *, each: Any = None, **kwargs: Any) -> None:
        """`each` is called with every line, and may raise `Invalid`."""
        style = {"widget": "lines", "placeholder": placeholder}
        child = serializers.CharField(max_length=2000, validators=[each] if each else [])
        super().__init__(**{"required": False, "child": child, "style": style, **kwargs})


class Dollars(serializers.DecimalField):
    """An optional limit in USD."""

    def __init__(self, **kwargs: Any) -> None:
        style = {"placeholder": "No limit", "width": 4}
        defaults = {"required": False, "allow_null": True, "style": style, "min_value": Decimal(0)}
        super().__init__(max_digits=15, decimal_places=6, **{**defaults, **kwargs})

    def to_representation(self, value: Any) -> Any:
        return Decimal(f"{Decimal(value).normalize():f}")


class Address(serializers.CharField):
    """An http or https URL that an administrator typed."""

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data)
        try:
            url = URL(text)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or " " in text:
            raise Invalid("Enter a full address that starts with http:// or https://.")
        if url.user or url.password:
            raise Invalid("Leave the user and password out of the address: secrets have a field.")
        try:
            TYPED_BY_ADMINISTRATOR.check(url.host)
        except Blocked as error:
            raise Invalid(str(error)) from None
        except ValueError:
            pass  # A name. Its addresses are checked at each connection.
        return text


class Named(serializers.SlugRelatedField):
    """A reference by name to one of the objects that `among(actor)` returns."""

    def __init__(self, among: Any, slug_field: str = "name", **kwargs: Any) -> None:
        self.among = among
        super().__init__(slug_field=slug_field, **kwargs)
        self.error_messages = {
            **self.error_messages,
            "does_not_exist": "Nothing here has the {slug_name} {value}. Create it first.",
        }

    def get_queryset(self) -> Any:
        return self.among(self.context["actor"]) if "actor" in self.context else None

    def to_internal_value(self, data: Any) -> Any:
        name = serializers.CharField().run_validation(data)
        found = self.get_queryset().filter(**{f"{self.slug_field}__iexact": name}).first()
        return found or self.fail("does_not_exist", slug_name=self.slug_field, value=name)
