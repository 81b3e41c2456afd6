"""How a step reports progress without knowing who is watching."""

from collections.abc import Iterable, Sequence
from typing import Protocol


class Track(Protocol):
    def __call__[Item](self, items: Sequence[Item], description: str, /) -> Iterable[Item]: ...


def untracked[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    return items
