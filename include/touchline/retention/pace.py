"""Where each real-time ratio is heading, by the pace of past campaigns' days (the article's f1).

A count's curve is its total over past days at each hour. The rest of today follows the curve, at
the level that the cohort has shown so far.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from touchline.arrays import Floats, Ints
from touchline.labels import fold
from touchline.retention.cohorts import EXPOSED, Cohorts, Ratio, steadied
from touchline.retention.spread import Backtest, Forecast, Spread, beside
from touchline.saved import Array, Saved

TARGETS = ("next_hour", "end_of_day")
HOURS = np.arange(1, 25)
# What the wider group's curve counts for beside a narrower one's, in exposed users.
BORROWED_USERS = 300
PRIOR_EVENTS = 15
DOUBT = 0.05**2

Curves = dict[str, dict[str, Array]]  # by group of campaigns, and by count


class Pace(Saved):
    curves_: Curves = {}
    spreads_: dict[str, Spread] = {}

    @staticmethod
    def study(cohorts: Cohorts) -> Curves:
        """Of a whole day."""
        at_hours = cohorts.state.day.slots_at(HOURS)
        own = {name: counts[0].sum(axis=0)[at_hours] for name, counts in cohorts.counts.items()}
        return dict.fromkeys(_groups(cohorts), own)

    def observe(self, studied: Curves) -> None:
        for group, own in studied.items():
            curves = self.curves_.setdefault(group, {})
            for name, counts in own.items():
                curves[name] = curves.get(name, 0) + counts

    def rehearse(self, cohorts: Cohorts, slots: Ints) -> dict[str, Floats]:
        """Backtests' cells, from forecasting a day that is not yet observed."""
        cells = {}
        for metric, target, later, forecast in self._forecasts(cohorts, slots):
            above, below = cohorts.parts(cohorts.ratios[metric])
            cells[f"{metric} {target}"] = beside(
                forecast,
                above[..., later] / np.maximum(below[..., later], 1),
                cohorts.state.day.date.toordinal(),
                (below[..., slots] > 0) & self.knows(cohorts, metric, slots),
            )
        return cells

    def calibrated(self, backtests: dict[str, Backtest]) -> Self:
        self.spreads_ = {name: Spread().fit(*test.columns()) for name, test in backtests.items()}
        return self

    def predict(self, cohorts: Cohorts, slots: Ints) -> dict[str, dict[str, Floats]]:
        """Each metric's columns. No slot may be the day's last."""
        columns: dict[str, dict[str, Floats]] = {}
        for metric, target, _, forecast in self._forecasts(cohorts, slots):
            spread = self.spreads_.get(f"{metric} {target}") or Spread()
            low, high = spread.interval(forecast, _most(cohorts.ratios[metric]))
            columns.setdefault(metric, {}).update(
                {target: forecast.mean, f"{target}_low": low, f"{target}_high": high}
            )
        return columns

    def knows(self, cohorts: Cohorts, metric: str, slots: Ints) -> Array:
        """For each slot, whether the campaign has ever had the events that the metric counts."""
        ratio = cohorts.ratios[metric]
        before = ratio.above in self.curves_.get(_groups(cohorts)[-1], {})
        return before | (cohorts.parts(ratio)[0][0].sum(axis=0)[slots] > 0)

    def note(self, cohorts: Cohorts) -> str | None:
        if not self.curves_:
            return "no past day: assumes an even pace"
        return None if _groups(cohorts)[1] in self.curves_ else "no past campaign of its kind"

    def _forecasts(
        self, cohorts: Cohorts, slots: Ints
    ) -> Iterator[tuple[str, str, Ints, Forecast]]:
        hours = cohorts.state.day.hours
        for metric, ratio in cohorts.ratios.items():
            above, below = (part[..., slots] for part in cohorts.parts(ratio))
            so_far = (above[0].sum(axis=0) + 0.5) / (below[0].sum(axis=0) + 1)
            rise, growth = self._curves(cohorts, ratio, so_far)
            now, columns = np.clip(hours[slots], 1, 23) - 1, np.arange(len(slots))
            expected = below * rise[now, columns] / growth[now, columns]
            # A campaign with few events so far is taken to be near its usual level.
            above_all, expected_all = above[0].sum(axis=0), expected[0].sum(axis=0)
            campaign = (above_all + PRIOR_EVENTS) / (expected_all + PRIOR_EVENTS)
            own = np.maximum(above_all, 1e-9) / np.maximum(expected_all, 1e-9)
            level = steadied(above, expected, PRIOR_EVENTS) / own * campaign
            level = np.where(above_all > 0, level, campaign)
            evidence = np.minimum(expected * level + PRIOR_EVENTS, above_all + PRIOR_EVENTS)

            for target, later in zip(TARGETS, (slots + 1, slots * 0 + len(hours) - 1), strict=True):
                then = np.maximum(hours[later] - 1, now + 1)
                step = (rise[then, columns] - rise[now, columns]) / growth[now, columns]
                added = level * np.maximum(below, 1) * step + 1e-9
                size = np.maximum(below, 1) * growth[then, columns] / growth[now, columns]
                mean = np.minimum((above + added) / size, _most(ratio))
                noise = (added + added**2 / evidence) / size**2
                yield metric, target, later, Forecast(mean, noise, added / size, mean * 0 + DOUBT)

    def _curves(self, cohorts: Cohorts, ratio: Ratio, so_far: Floats) -> tuple[Floats, Floats]:
        """The ratio's two counts by [hour, slot]. With no past, they rise evenly as today's did."""
        even = np.outer(HOURS, np.ones(len(so_far)))
        rise, growth, users = even * so_far, even, 24.0
        for group in _groups(cohorts):
            curves = self.curves_.get(group, {})
            if all(name in curves for name in ratio):
                kept = min(1, BORROWED_USERS / users)
                rise = kept * rise + curves[ratio.above][:, None]
                growth = kept * growth + curves[ratio.below][:, None]
                users = kept * users + curves[EXPOSED][-1]
        return rise, growth


def _groups(cohorts: Cohorts) -> Sequence[str]:
    campaign = cohorts.state.campaign
    return "all", f"kind {campaign.kind}", f"campaign {fold(campaign.name)}"


def _most(ratio: Ratio) -> float:
    return 1 if ratio.is_share else np.inf
