"""How a step reports progress without knowing who is watching."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Track(Protocol):
    def __call__(self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def untracked(items: Sequence[Item], description: str) -> Iterable[Item]:
    return items
