"""Each bucket against its control: the lift, and what to do about it.

Intervals are normal-mixture confidence sequences, which hold however often they are read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from touchline import clock
from touchline.arrays import Floats
from touchline.labels import fold
from touchline.retention.campaigns import Campaign
from touchline.retention.trial import NO_SEGMENT, Moments, Trial
from touchline.tables.campaigns import NO_BUCKET

# A campaign's 5% chance of ever being wrong: by actuals, by the forecast, and about a segment.
ACTUAL_RISK, FORECAST_RISK, SEGMENT_RISK = 0.025, 0.01, 0.015
MISMATCH_RISK = 0.001
TYPICAL_LIFT = 0.04  # the intervals are tightest where a lift of this size would show
SMALL_LIFT = 0.01
LEAST_USERS = 50  # in each arm, for a mean to be near enough to normal
LONG_DAYS = 28


def reach(variance: Any, risk: float) -> Any:
    gain = 1 + TYPICAL_LIFT**2 / variance
    return np.sqrt(variance * gain / (gain - 1) * np.log(gain / risk**2))


@dataclass(frozen=True)
class Lift:
    """By segment."""

    size: Floats
    variance: Floats
    enough: Any
    risk: float

    @classmethod
    def of(cls, moments: Moments, bucket: int, control: int, risk: float) -> Self:
        users = np.maximum(moments.users, 1)
        mean = moments.total / users
        # Half a user's worth of doubt, lest an arm in which nobody returned look certain.
        variance = (np.maximum(moments.squares - users * mean**2, 0) + 0.5) / users**2
        enough = (moments.users[:, [bucket, control]] > LEAST_USERS - 0.5).all(axis=1)
        size = mean[:, bucket] - mean[:, control]
        return cls(size, variance[:, bucket] + variance[:, control], enough, risk)

    @property
    def bounds(self) -> Floats:
        far = reach(self.variance, self.risk)
        return np.clip([self.size, self.size - far, self.size + far], -1, 1)

    @property
    def sign(self) -> int:
        """Of the whole campaign's lift, once it is clear; else 0."""
        _, low, high = self.bounds[:, 0]
        return int(self.enough[0]) * (int(low > 0) - int(high < 0))

    def __str__(self) -> str:
        size, low, high = 100 * self.bounds[:, 0]
        return f"{size:+.1f} points ({low:+.1f} to {high:+.1f})"


@dataclass(frozen=True)
class Reading:
    """A test at one cut-off."""

    campaign: Campaign
    trial: Trial
    pooled: Moments
    actual: Moments
    crossovers: int
    max_crossover: float
    horizon: int
    today: date
    hour: int
    forecasting: bool  # false while there is no model, and the day's users have no outcome

    @property
    def users(self) -> dict[str, int]:
        """In each bucket that is declared or has any."""
        counts = zip(self.trial.buckets, self.pooled.users[:1].ravel(), strict=True)
        found = {name: round(count) for name, count in counts if count > 0.5}
        declared = {name: 0 for name in self.campaign.shares if fold(name) not in map(fold, found)}
        return dict(sorted((found | declared).items()))

    @property
    def daily_newcomers(self) -> float:
        """On the last whole day; on a test's first, at today's pace."""
        return self.trial.newcomers or self.pooled.users[0].sum() * 24 / max(self.hour, 6)

    def verdicts(self) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """For each bucket but the control, its verdict and its segments' lifts."""
        users = self.users
        control = next((name for name in users if fold(name) == fold(self.campaign.control)), None)
        arms = [name for name in users if name != control]
        if arms == [NO_BUCKET] and not control:  # not a test
            return
        fault = self._fault(control)
        for arm in arms:
            row = {"bucket": arm, "users": users[arm], "control_users": users.get(control or "", 0)}
            if fault:
                yield row | {"verdict": "withheld", "message": f"No verdict: {fault}"}, []
            elif not control or min(users[arm], users[control]) < LEAST_USERS:
                few = f"Wait: a verdict needs {LEAST_USERS} users in {arm} and in the control."
                yield row | {"verdict": "wait", "message": few}, []
            elif not self.forecasting:
                blind = f"Wait: no day has a label yet. {self._first_actuals()}"
                yield row | {"verdict": "wait", "message": blind}, []
            else:
                verdict, segments = self._compared(arm, control, len(arms))
                yield row | verdict, segments

    def _fault(self, control: str | None) -> str | None:
        users, total = self.users, sum(self.users.values())
        if self.crossovers > self.max_crossover * total:
            return f"users in more than one bucket: {self.crossovers:,} of {total:,}."
        if not control and (self.campaign.shares or total >= LEAST_USERS):
            named = self.campaign.control
            return f"no bucket is called {named!r}. Name the control in `campaigns`."
        if not self.campaign.shares:
            return None
        declared = {fold(name): share for name, share in self.campaign.shares.items()}
        shares = np.array([declared.get(fold(name), 0) for name in users])
        if _mismatched(np.array(list(users.values())), shares):
            split = ", ".join(
                f"{name} has {count:,} ({count / total:.1%}, declared {share:.1%})"
                for (name, count), share in zip(users.items(), shares, strict=True)
            )
            return f"the users do not match the declared shares: {split}."
        return None

    def _compared(
        self, arm: str, control: str, arms: int
    ) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        pair = self.trial.buckets.index(arm), self.trial.buckets.index(control)
        pooled = Lift.of(self.pooled, *pair, FORECAST_RISK / arms)
        actual = Lift.of(self.actual, *pair, ACTUAL_RISK / arms)
        row: dict[str, Any] = dict(zip(("lift", "low", "high"), pooled.bounds[:, 0], strict=True))
        if actual.enough[0]:
            row |= zip(
                ("actual_lift", "actual_low", "actual_high"), actual.bounds[:, 0], strict=True
            )
        if sign := actual.sign or pooled.sign:
            verdict, verb = ("keep", "raises") if sign > 0 else ("stop", "lowers")
            basis, lift = ("actuals", actual) if actual.sign else ("forecast", pooled)
            line = f"{verdict.title()}: {arm} {verb} retention, {lift} by the {basis}."
            row |= {"verdict": verdict, "basis": basis}
        else:
            row["verdict"] = "wait"
            line = f"Wait: {arm} shows no clear lift, {pooled}. {self._outlook(pooled, actual)}"

        segments = list(self._segments(arm, pair, SEGMENT_RISK / arms))
        unlike = [s for s in segments if s["differs"]]
        unlike.sort(key=lambda segment: -abs(segment["lift"] - pooled.size[0]))
        named = (f"{s['tag']} = {s['tag_value']} ({100 * s['lift']:+.1f})" for s in unlike[:3])
        line += f" It differs for {', '.join(named)}." if unlike else ""
        return row | {"message": line}, segments

    def _segments(self, arm: str, pair: tuple[int, int], risk: float) -> Iterator[dict[str, Any]]:
        whole = self.pooled
        rest = Moments(*(part[0] - part for part in whole))
        tested = Lift.of(whole, *pair, risk).enough & Lift.of(rest, *pair, risk).enough
        tested[self.trial.segments.index(NO_SEGMENT)] = False
        risk /= max(tested.sum(), 1)
        inside, outside = Lift.of(whole, *pair, risk), Lift.of(rest, *pair, risk)
        differs = np.abs(inside.size - outside.size) > reach(
            inside.variance + outside.variance, risk
        )
        bounds = inside.bounds.T.tolist()
        for n in np.flatnonzero(tested):
            yield {
                **dict(zip(("tag", "tag_value"), self.trial.segments[n], strict=True)),
                **dict(zip(("lift", "low", "high"), bounds[n], strict=True)),
                "bucket": arm,
                "differs": bool(differs[n]),
                "users": round(whole.users[n, pair[0]]),
            }

    def _outlook(self, pooled: Lift, actual: Lift) -> str:
        if self.today > self.campaign.end:
            due = (self.today - self.campaign.end).days <= self.horizon
            return "The test is over." + " More actuals are due." * due
        lift = actual if actual.enough[0] else pooled
        target = max(abs(lift.size[0]), abs(pooled.size[0]), SMALL_LIFT)
        so_far = max((self.today - self.trial.since).days + self.hour / 24, 0.25)
        more = np.arange(1, LONG_DAYS + 1)
        # More days bring more users, and a steadier mean of those who come back.
        users = self.pooled.users[0].sum()
        growth = (1 + more * self.daily_newcomers / users) * (1 + more / so_far)
        clear = reach(pooled.variance[0] / np.sqrt(growth), actual.risk) < target
        days = int(more[clear.argmax()])
        wait = f"about {days} more day{'s' * (days > 1)}" if clear.any() else "over four more weeks"
        needs = f"A lift of {100 * target:.1f} points would take {wait} to show."
        if actual.enough[0]:
            return needs
        return f"An effect need not show in today's behaviour. {self._first_actuals()} {needs}"

    def _first_actuals(self) -> str:
        due = max(self.trial.since + self.horizon * clock.DAY, self.today) + clock.DAY
        return f"Actuals are due on {due}."


def _mismatched(users: Floats, shares: Floats) -> bool:
    """By a Bayes factor of any split against the declared one, which may be read at any time."""
    if (users[shares == 0] > 0).any():
        return True
    users, shares = users[shares > 0], shares[shares > 0]
    if ((1 - shares[users == 0]) ** users.sum() < MISMATCH_RISK).any():
        return True

    def log_beta(counts: Floats) -> float:
        return float(gammaln(counts).sum() - gammaln(counts.sum()))

    prior = 50 * shares
    evidence = log_beta(prior + users) - log_beta(prior) - users @ np.log(shares)
    return bool(evidence > -np.log(MISMATCH_RISK))
