"""Setting a log's touches and credit beside its spend."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from touchline import arrays, clock
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution import resampling
from touchline.attribution.credit import Claims
from touchline.attribution.models.base import Model
from touchline.budget import gaps
from touchline.budget.record import KEYS, RECENT_DAYS, Earnings, Record
from touchline.labels import fold

PRIOR_CONVERSIONS = 20  # by which a channel's delays lean to everyone's


@dataclass(frozen=True)
class Books:
    claims: Claims  # every conversion and refund of one type, on these days
    costs: pd.DataFrame  # date, channel, campaign and cost
    days: list[date]
    trusted: Collection[date] = ()  # said to be right, however they look

    def record(self, model: Model, with_draws: bool) -> Record:
        usable = ~np.logical_or.reduce([self.gaps[source] for source in ("spend", "touchpoints")])
        spent = self._by_channel(self.spend) > 0
        usable &= np.maximum.accumulate(spent, axis=1) | ~spent.any(axis=1, keepdims=True)
        earnings = self._earnings(model, usable, with_draws)
        return Record(
            self.days, self.keys, self.spend, self.touches, usable[self.channel], earnings
        )

    @cached_property
    def gaps(self) -> dict[str, Flags]:
        """For each source, the [channel, day] for which its rows seem to be missing."""
        below = self.claims.rule.settings.checks.missing_below
        spend, touches = (self._by_channel(own) for own in (self.spend, self._touches_held))
        unbilled, unseen = gaps.mismatched(spend, touches, below)
        found = {
            "spend": unbilled,
            "touchpoints": unseen | gaps.silent(touches.sum(axis=0), below),
            "conversions": gaps.silent(self._daily(self._claim_day, None), below)[None],
        }
        doubted = np.array([day not in self.trusted for day in self.days])
        return {source: cells & doubted for source, cells in found.items()}

    @cached_property
    def keys(self) -> pd.DataFrame:
        every = pd.concat([self._touched[KEYS], self._costs[KEYS]])
        return every.drop_duplicates().sort_values(KEYS, ignore_index=True)

    @property
    def channels(self) -> NDArray[np.object_]:
        return np.array(self.keys["channel"].unique(), object)

    def out_of_step(self, factor: float) -> list[str]:
        """The channels whose last week is further than this from their four weeks' mean."""
        spend = self._by_channel(self.spend)[:, -RECENT_DAYS:]
        last, usual = spend[:, -7:].mean(axis=1), spend.mean(axis=1)
        return list(self.channels[(last > factor * usual) | (factor * last < usual)])

    @cached_property
    def channel(self) -> Ints:
        """Each row's, numbered in order."""
        return pd.factorize(self.keys["channel"])[0]

    @cached_property
    def billing_days(self) -> Floats:
        """By channel; 0 for one that is billed day by day."""
        return gaps.billing_days(
            self._by_channel(self._billed), self._by_channel(self._touches_held)
        )

    @cached_property
    def spend(self) -> Floats:
        """A lump is spread over the days that it pays for."""
        bills = (self._by_channel(self._billed) > 0).sum(axis=1)
        covered = (bills * self.billing_days)[self.channel, None]
        even = self._billed.sum(axis=1, keepdims=True) / np.maximum(covered, 1)
        return np.where(covered > 0, even, self._billed)

    @cached_property
    def _billed(self) -> Floats:
        """A rebate is for other days, and says nothing of what a week costs."""
        day = pd.Index(self.days).get_indexer(pd.Index(self._costs["date"]))
        return self._table(self._rows(self._costs), day, self._costs["cost"].to_numpy()).clip(0)

    @cached_property
    def touches(self) -> Floats:
        events = self.claims.rule.events
        counts = events.weighted(events.touches.user)
        return events.scale * self._table(self._touch_row, self._day(events.touches.time), counts)

    @cached_property
    def _touches_held(self) -> Floats:
        """Unweighted, since a small channel may be missing from a sample by chance."""
        return self._table(self._touch_row, self._day(self.claims.rule.events.touches.time), None)

    def reach(self) -> pd.DataFrame:
        """By channel: the users touched in the last four weeks, and how many of them converted."""
        events, rows = self.claims.rule.events, self.claims.rows
        since, bought = max(len(self.days) - RECENT_DAYS, 0), np.zeros(events.users, bool)
        bought[events.conversions.user[rows[self._claim_day >= since]]] = True
        recent, count = self._day(events.touches.time) >= since, len(events.touches.channels)
        pair = events.touches.user[recent] * np.int64(count) + events.touches.channel[recent]
        user, channel = np.divmod(np.unique(pair), count)
        counts = {"users": events.weighted(user), "buyers": bought[user]}
        return pd.DataFrame(
            {n: events.scale * arrays.totals(channel, w, count) for n, w in counts.items()},
            events.touches.channels,
        )

    def _earnings(self, model: Model, usable: Flags, with_draws: bool) -> Earnings:
        claims, events = self.claims, self.claims.rule.events
        journeys, conversions = claims.journeys, events.conversions
        share, row = model.credit(journeys), self._touch_row[journeys.touch]
        day, bought = self._day(events.touches.time[journeys.touch]), claims.rows[journeys.owner]
        # A refund takes its value back from the touches' own days.
        amounts = [events.scale * own[bought] for own in (~conversions.refund, conversions.value)]

        counted = (day >= 0) & usable[self.channel[row], day]
        cell, draws = 2 * row + (day >= len(self.days) - RECENT_DAYS), []
        for draw in resampling.draws(claims.rule.settings.attribution.seed) * with_draws:
            weight = draw.weights[events.groups[conversions.user[bought]]] * counted
            weight *= model.resampled(draw).credit(journeys)
            draws.append([arrays.totals(cell, weight * own, 2 * len(self.keys)) for own in amounts])
        drawn = np.stack(draws, -1) if draws else np.zeros((2, 2 * len(self.keys), 2))

        lag = self._day(conversions.time[bought]) - day
        left = events.scale * (1 - journeys.total(share)) * ~conversions.refund[claims.rows]
        return Earnings(
            amounts=np.stack([self._table(row, day, share * own) for own in amounts]),
            matured=self._matured(self.channel[row], lag, share * amounts[0] * counted, usable),
            draws=drawn.reshape(2, len(self.keys), 2, -1),
            unearned=np.where(
                self.gaps["conversions"][0], np.nan, self._daily(self._claim_day, left)
            ),
        )

    def _matured(self, channel: Ints, lag: Ints, credit: Floats, usable: Flags) -> Floats:
        """A delay's weight is its conversions over the touches that have been watched that long."""
        days, touches = len(self.days), self._by_channel(self.touches) * usable
        later = np.arange(days)[:, None] + np.arange(days)
        watched = np.append(~self.gaps["conversions"][0], np.zeros(days, bool))[later]  # [day, lag]
        cell = channel * days + lag.clip(0, days - 1)
        found = arrays.totals(cell, credit, touches.size).reshape(touches.shape)
        chances = touches @ watched
        usual = found.sum(axis=0) / np.maximum(chances.sum(axis=0), 1) + 1e-12 * (later[0] == 0)
        level = found.sum(axis=1, keepdims=True) / np.maximum(chances @ usual, 1e-12)[:, None]
        weight = found.sum(axis=1, keepdims=True)
        own = found / np.maximum(chances, 1) / np.maximum(level, 1e-12)
        delays = weight * own + PRIOR_CONVERSIONS * usual
        return (delays @ watched.T / delays.sum(axis=1, keepdims=True))[self.channel]

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        touches = self.claims.rule.events.touches
        code, pairs = pd.factorize(
            touches.channel * np.int64(len(touches.campaigns)) + touches.campaign
        )
        return code, np.asarray(pairs)

    @cached_property
    def _touched(self) -> pd.DataFrame:
        touches = self.claims.rule.events.touches
        channel, campaign = np.divmod(self._pairs[1], len(touches.campaigns))
        names = np.array(touches.channels)[channel], np.array(touches.campaigns)[campaign]
        return self._respelled(pd.DataFrame(dict(zip(KEYS, names, strict=True))))

    @cached_property
    def _costs(self) -> pd.DataFrame:
        return self._respelled(self.costs)

    def _respelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A platform and a link's tag seldom agree on a campaign's case."""
        names = [*sorted({*self.costs["campaign"]}), *self.claims.rule.events.touches.campaigns]
        shown = {fold(name): name for name in reversed(names)}
        return rows.assign(
            campaign=rows["campaign"].map({name: shown[fold(name)] for name in names})
        )

    @cached_property
    def _touch_row(self) -> Ints:
        return self._rows(self._touched)[self._pairs[0]]

    @cached_property
    def _claim_day(self) -> Ints:
        return self._day(self.claims.rule.events.conversions.time[self.claims.rows])

    def _rows(self, keyed: pd.DataFrame) -> Ints:
        return pd.MultiIndex.from_frame(self.keys).get_indexer(
            pd.MultiIndex.from_frame(keyed[KEYS])
        )

    def _day(self, time: Ints) -> Ints:
        """-1 before the first."""
        zone = self.claims.rule.settings.timezone
        return (
            np.searchsorted([clock.day_span(day, zone)[0] for day in self.days], time, "right") - 1
        )

    def _daily(self, day: Ints, amounts: Floats | None) -> Floats:
        return arrays.totals(day, amounts, len(self.days))

    def _table(self, row: Ints, day: Ints, amounts: Floats | None) -> Floats:
        width = len(self.days) + 1
        return arrays.totals(row * width + day + 1, amounts, len(self.keys) * width).reshape(
            -1, width
        )[:, 1:]

    def _by_channel(self, values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(arrays.starts(self.channel)))
