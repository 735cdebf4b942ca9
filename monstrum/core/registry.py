from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")


class Registry(Mapping[str, T], Generic[T]):
    """What higher apps offer to a lower one. Filled in `AppConfig.ready()`; sorted by `order`."""

    def __init__(self) -> None:
        self._items: dict[str, T] = {}
        self._orders: dict[str, int] = {}

    def add(self, key: str, item: T, *, order: int = 50) -> None:
        self._orders[key] = order
        items = {**self._items, key: item}
        self._items = {name: items[name] for name in sorted(items, key=self._orders.__getitem__)}

    def __getitem__(self, key: str) -> T:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
