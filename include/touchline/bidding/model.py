"""The lift model. `incremental` sets each channel's mean lift; trees say how users differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from touchline import arrays
from touchline.arrays import Floats, Ints
from touchline.bidding.examples import Examples
from touchline.bidding.features import Layout, Moments, Past
from touchline.bidding.uplift import FOLDS, Differences, Mean, Rows, Surprises
from touchline.saved import Saved

BLOCK_USERS = 100_000


@dataclass(frozen=True)
class Anchors:
    """By channel code."""

    effect: Floats  # within the week, of the average touch
    repeat_factor: Floats  # what each touch of the week before leaves of it

    @classmethod
    def of(cls, past: Past, effects: pd.DataFrame, delays: pd.DataFrame, watched: float) -> Self:
        """From `incremental`'s two tables, and the share of days whose conversions are in."""
        names = past.history.touches.channels
        effects = effects.set_index("channel").reindex(names)
        week = {
            c: np.interp(7, own["days"], own["arrived"]) for c, own in delays.groupby("channel")
        }
        effect = effects["effect"].fillna(0) * [week.get(name, 1) for name in names]
        return cls(
            effect.to_numpy(float) / watched, effects["repeat_factor"].fillna(1).to_numpy(float)
        )

    def worn(self, channel: Ints, own_touches: Floats) -> Floats:
        return self.repeat_factor[channel] ** np.minimum(own_touches[:, 1], 7)


class LiftModel(Saved):
    layout: Layout
    chance: Mean  # of converting within the week, with no impression now
    differences: Differences = Differences()

    @classmethod
    def fit(cls, past: Past, anchors: Anchors, observed: Examples, tests: list[Examples]) -> Self:
        """Where a channel has a randomised test, its differences are learned from that alone."""
        layout = Layout.of(past)

        def rows(examples: Examples, features: Floats, more: list[int]) -> Rows:
            fold = past.history.source.events.groups[examples.at.user] // 8 % FOLDS
            return Rows(features, [*layout.categories, *more], fold)

        whole = layout.whole(past, observed.at, layout.person(past, observed.at))
        converted = past.converts(observed.at, observed.until)
        idle = rows(observed, whole, []).take(~observed.treated)
        model = cls(layout=layout, chance=Mean.of(idle, converted[~observed.treated]))

        def lesson(examples: Examples, is_test: bool) -> tuple[Rows, Surprises]:
            view = View(model, past, examples.at)
            features, own = view.facing(examples.channel)
            taught, treated = rows(examples, features, [features.shape[1] - 1]), examples.treated
            converted = past.converts(examples.at, examples.until)
            if is_test:
                shown = past.shown(examples.at, examples.until, examples.channel[0])
                surprises = Surprises.randomised(taught, treated, shown, converted)
            else:
                surprises = Surprises(
                    converted - view.chance, treated - Mean.of(taught, treated)(features)
                )
            usual = anchors.effect[examples.channel] * anchors.worn(examples.channel, own)
            return taught, surprises.beyond(usual, examples.channel)

        untested = observed.take(~np.isin(observed.channel, [test.channel[0] for test in tests]))
        lessons = [
            lesson(own, own is not untested) for own in (untested, *tests) if len(own.channel)
        ]
        if lessons:
            taught, left = zip(*lessons, strict=True)
            features, fold = (
                np.concatenate([getattr(own, n) for own in taught]) for n in ("features", "fold")
            )
            model.differences = Differences.of(
                Rows(features, taught[0].categories, fold), Surprises(*np.hstack(left))
            )
        return model


class View:
    """Some moments, as a model sees them."""

    def __init__(
        self, model: LiftModel, past: Past, at: Moments, names: list[str] | None = None
    ) -> None:
        """`names` are those of the channel codes that it is asked about, by default the past's."""
        self._model, self._past, self._at = model, past, at
        self._names = names or past.history.touches.channels
        self._person = model.layout.person(past, at)
        self.chance = model.chance(model.layout.whole(past, at, self._person))

    def facing(self, channel: Ints) -> tuple[Floats, Floats]:
        """The features of an impression from each moment's channel, and its touches lately."""
        own = self._past.touches(self._at, np.array([*map(self._past.code, self._names)])[channel])
        code = pd.Index(self._model.layout.channels).get_indexer(pd.Index(self._names)) + 1
        return np.vstack([self._person, self.chance, own.T, code[channel]], dtype=np.float32).T, own

    def parts(self, anchors: Anchors, channel: Ints) -> tuple[Floats, Floats]:
        """What wear leaves of the lift, and the user's difference from the usual."""
        features, own = self.facing(channel)
        return anchors.worn(channel, own), self._model.differences(features)


class Lifts:
    """A model, held to this week's anchors over the touches that were really made."""

    def __init__(self, model: LiftModel, past: Past, anchors: Anchors, observed: Examples) -> None:
        self._model, self._anchors, self._names = model, anchors, past.history.touches.channels
        shown, count = observed.take(observed.treated), len(anchors.effect)
        worn, difference = View(model, past, shown.at).parts(anchors, shown.channel)
        touches = arrays.totals(shown.channel, None, count)
        self._worn = (arrays.totals(shown.channel, worn, count) + 1e-9) / (touches + 1e-9)
        self._difference = arrays.totals(shown.channel, difference, count) / np.maximum(touches, 1)

    def at(self, view: View, channel: Ints) -> Floats:
        """A channel that causes nothing has no lift for anyone."""
        effect = self._anchors.effect[channel]
        worn, difference = view.parts(self._anchors, channel)
        lift = effect * worn / self._worn[channel] + (effect > 0) * (
            difference - self._difference[channel]
        )
        return lift.clip(-view.chance, 1 - view.chance)

    def of(self, past: Past, examples: Examples) -> tuple[Floats, Floats]:
        """Each one's chance with no impression, and its lift."""
        view = View(self._model, past, examples.at)
        return view.chance, self.at(view, examples.channel)

    def now(
        self, past: Past, users: Ints, channels: list[str]
    ) -> Iterator[tuple[Ints, Floats, list[Floats]]]:
        """Block by block: the users, their chances, and each channel's lifts."""
        for low in range(0, len(users), BLOCK_USERS):
            block = users[low : low + BLOCK_USERS]
            now = Moments(block, np.full(len(block), past.history.end))
            view = View(self._model, past, now, self._names)
            codes = (np.full(len(block), self._names.index(name)) for name in channels)
            yield (
                block,
                view.chance,
                arrays.at_once(*(partial(self.at, view, code) for code in codes)),
            )
