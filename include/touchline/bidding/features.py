"""A user's history at a moment, as numbers: touches lately, conversions, and tags."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numba import njit

from touchline import arrays, clock
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution.history import History
from touchline.boosting import MOST_CATEGORIES
from touchline.saved import Saved

WINDOWS = np.array([1, 7, 30]) * clock.MICROS_PER_DAY
SEEN_MICROS = int(WINDOWS[-1])
MOST_CHANNELS, MOST_TAGS = 12, 20  # with features of their own
ANY = -1


class Moments(NamedTuple):
    """Each knows only what came before it."""

    user: Ints
    time: Ints

    def take(self, rows: Any) -> Self:
        return type(self)(self.user[rows], self.time[rows])


@dataclass(frozen=True)
class Past:
    history: History
    tags: pd.DataFrame  # a user and a time, in order, and then each tag as it stood from then on

    def touches(self, at: Moments, channel: Ints | int) -> Floats:
        """[moment, window]"""
        own, wanted = self.history.touches, np.zeros(len(at.user), np.int32) + channel
        return _counted(self._firsts, own.time, own.channel, *at, wanted.astype(np.int32), WINDOWS)

    def shown(self, at: Moments, until: Ints, channel: int) -> Floats:
        own, rows = self.history.touches, self.history.touches.channel == channel
        before, after = arrays.positions_after(
            own.user[rows], own.time[rows], at.user, at.time - 1, until - 1
        )
        return (after - before).astype(float)

    def converts(self, at: Moments, until: Ints) -> Flags:
        """From the moment on."""
        before, after = arrays.positions_after(*self._orders, at.user, at.time - 1, until - 1)
        return after > before

    def recency(self, at: Moments) -> list[Floats]:
        """Days since the last touch, and since the last conversion, within what is remembered."""
        found = []
        for user, time in ((self.history.touches.user, self.history.touches.time), self._orders):
            age = at.time - np.append(time, 0)[arrays.latest(user, time, at.user, at.time - 1)]
            found.append(np.minimum(age, SEEN_MICROS) / clock.MICROS_PER_DAY)
        return found

    def code(self, channel: str) -> int:
        """One that no touch has, for a channel that is gone."""
        names = self.history.touches.channels
        return names.index(channel) if channel in names else len(names)

    @cached_property
    def _firsts(self) -> Ints:
        return self.history.touches.user.searchsorted(
            np.arange(self.history.source.events.users + 1)
        )

    @cached_property
    def _orders(self) -> tuple[Ints, Ints]:
        every = self.history.source.events.conversions
        rows = (every.type == self.history.type) & ~every.refund
        return every.user[rows], every.time[rows]


class Layout(Saved):
    """Which channels and tag values a model knows."""

    channels: list[str]  # the busiest first
    tags: dict[str, list[str] | None]  # None for a number

    @classmethod
    def of(cls, past: Past) -> Self:
        touches, tags = past.history.touches, {}
        busiest = np.argsort(-np.bincount(touches.channel), kind="stable")[: MOST_CATEGORIES - 1]
        for name in past.tags.columns[2:][:MOST_TAGS]:
            counts = past.tags[name].replace("", None).value_counts().sort_index()
            numeric = pd.to_numeric(counts.index.to_series(), errors="coerce").notna().sum() > max(
                len(counts) - 3, 2
            )
            common = counts.sort_values(ascending=False, kind="stable").index[: MOST_CATEGORIES - 1]
            tags[name] = None if numeric else list(common)
        return cls(channels=[touches.channels[code] for code in busiest], tags=tags)

    @property
    def categories(self) -> list[int]:
        return [n for n, values in enumerate(self.tags.values()) if values is not None]

    def person(self, past: Past, at: Moments) -> Floats:
        """[feature, moment], the tags first."""
        row = arrays.latest(past.tags.iloc[:, 0].to_numpy(), past.tags.iloc[:, 1].to_numpy(), *at)
        found = []
        for name, values in self.tags.items():
            code, texts = pd.factorize(past.tags.reindex(columns=[name])[name])
            if values is None:
                meaning = np.append(pd.to_numeric(np.array(texts, object), errors="coerce"), np.nan)
            else:
                meaning = np.append(pd.Index(values).get_indexer(pd.Index(texts)) + 1, 0)
            found.append(meaning[np.append(code, -1)[row]])
        return np.array([*found, *past.recency(at), *past.touches(at, ANY).T], np.float32)

    def whole(self, past: Past, at: Moments, person: Floats) -> Floats:
        """[moment, feature], with the busiest channels' touches."""
        counts = (past.touches(at, past.code(name)).T for name in self.channels[:MOST_CHANNELS])
        return np.vstack([person, *counts]).T


@njit(nogil=True, cache=True)
def _counted(
    firsts: Ints, time: Ints, channel: Ints, user: Ints, now: Ints, wanted: Ints, windows: Ints
) -> Floats:
    counts = np.zeros((len(user), len(windows)), np.float32)
    for n in range(len(user)):
        first = firsts[user[n]]
        last = first + np.searchsorted(time[first : firsts[user[n] + 1]], now[n])
        # A robot's thousandth touch says nothing new.
        for row in range(last - 1, max(first, last - 1000) - 1, -1):
            age = now[n] - time[row]
            if age > windows[-1]:
                break
            if wanted[n] == ANY or channel[row] == wanted[n]:
                for window in range(len(windows)):
                    counts[n, window] += age <= windows[window]
    return counts
