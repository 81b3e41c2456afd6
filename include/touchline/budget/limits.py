"""The least and the most that each channel may get, in cents, and what sets them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from touchline.arrays import Flags, Floats, Ints
from touchline.budget.solve import cents
from touchline.errors import InputError, unknown
from touchline.labels import fold
from touchline.settings import ChannelLimits

CAUTION = 1 / 3  # of the largest change, for a channel whose curve is assumed
NAMED = 5


def money(amount: Any) -> str:
    """Of cents."""
    return f"{amount / 100:,.2f}"


@dataclass(frozen=True)
class Limits:
    channels: list[str]
    low: Ints
    high: Ints
    why_low: Any  # a name for each
    why_high: Any

    @classmethod
    def around(cls, channels: list[str], current: Ints, change: float, held: Flags) -> Self:
        factor = np.where(held, 1, 1 + change)
        why = np.where(held, "held", "max_change").astype(object)
        low, high = np.ceil(current / factor - 1e-6), np.floor(current * factor + 1e-6)
        return cls(channels, low.astype(np.int64), high.astype(np.int64), why, why)

    def narrowed(self, other: Limits, rows: Flags, why: str) -> Self:
        """Within the other's too, for these rows, as far as its own allow."""
        low, high = (
            np.where(rows, new.clip(self.low, self.high), old)
            for new, old in ((other.low, self.low), (other.high, self.high))
        )
        return self._moved(low, high, why)

    def obeying(self, given: Mapping[str, ChannelLimits], before: Floats, share: Floats) -> Self:
        """What the user names outranks the largest change.

        A channel's limits are shared among its pots. These rows have `share`, after `before`.
        """
        limits = self
        for name in ("min", "max", "fixed"):
            own = [getattr(given.get(channel), name, None) for channel in self.channels]
            named = np.array([amount is not None for amount in own], bool)
            whole = np.array([amount or 0 for amount in own])
            amount = cents(whole * np.round(before + share, 12)) - cents(
                whole * np.round(before, 12)
            )
            least = np.where(named & (name != "max"), amount, 0)
            most = np.where(named & (name != "min"), amount, np.iinfo(np.int64).max)
            limits = limits._moved(
                limits.low.clip(least, most), limits.high.clip(least, most), name
            )
        return limits

    def eased(self, wide: Limits, least: int, most: int | None) -> Self:
        """Toward the wider ones, just until they allow `least` and ask no more than `most`."""

        def moved(own: Ints, far: Ints, needed: int) -> Ints:
            way = np.clip(needed / max(np.abs(far - own).sum(), 1), 0, 1)
            return own + np.sign(far - own) * np.ceil(way * np.abs(far - own)).astype(np.int64)

        low = moved(self.low, wide.low, 0 if most is None else int(self.low.sum()) - most)
        high = moved(self.high, wide.high, least - int(self.high.sum()))
        why_low = np.where(low == wide.low, wide.why_low, self.why_low)
        why_high = np.where(high == wide.high, wide.why_high, self.why_high)
        return replace(self, low=low, high=high, why_low=why_low, why_high=why_high)

    def refuse_if_over(self, total: int, whose: str = "the total") -> None:
        if self.low.sum() <= total:
            return
        largest = [row for row in np.argsort(-self.low, kind="stable") if self.low[row]]
        floors = [f"{self.channels[n]} {money(self.low[n])} ({self.why_low[n]})" for n in largest]
        more = [f"and {len(floors) - NAMED} more"] * (len(floors) > NAMED)
        raise InputError(
            f"The floors add up to {money(self.low.sum())}, which is over {whose}, {money(total)}: "
            f"{', '.join(floors[:NAMED] + more)}. Raise the total, or loosen what sets them."
        )

    def binding(self, budget: Ints) -> list[str | None]:
        return [
            f"floor: {floor}"
            if amount == low < high
            else f"cap: {cap}"
            if low < high == amount
            else f"fixed: {floor if floor != 'max_change' else cap}"
            if low == high
            else None
            for amount, low, high, floor, cap in zip(
                budget, self.low, self.high, self.why_low, self.why_high, strict=True
            )
        ]

    def _moved(self, low: Ints, high: Ints, why: str) -> Self:
        why_low = np.where(low == self.low, self.why_low, why)
        why_high = np.where(high == self.high, self.why_high, why)
        return replace(self, low=low, high=high, why_low=why_low, why_high=why_high)


def by_name(given: Mapping[str, Any], known: list[str], kind: str) -> dict[str, Any]:
    """The settings, under the names as the logs spell them."""
    spelled, found = {fold(name): name for name in known}, {}
    for name, own in given.items():
        if fold(name) not in spelled:
            raise unknown(f"paid {kind} in [budget.{kind}s]", name, sorted({*known}))
        if spelled[fold(name)] in found:
            raise InputError(f"[budget.{kind}s] names {name} twice.")
        found[spelled[fold(name)]] = own
    return found


def refuse_contradictions(given: Mapping[str, ChannelLimits]) -> None:
    for channel, own in given.items():
        named = [(name, getattr(own, name)) for name in ("min", "fixed", "max")]
        named = [(name, amount) for name, amount in named if amount is not None]
        for (lower, least), (upper, most) in pairwise(named):
            if least > most:
                raise InputError(
                    f"{channel}: its {lower}, {least:,.2f}, is over its {upper}, {most:,.2f}."
                )
