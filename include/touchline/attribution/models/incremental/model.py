"""The incremental model: a hazard, read as shares, and calibrated."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from touchline import arrays
from touchline.arrays import Flags, Floats, Ints
from touchline.attribution.channels import matches
from touchline.attribution.history import History
from touchline.attribution.journeys import Journeys
from touchline.attribution.models.base import Details, Fitted, trimmed
from touchline.attribution.models.incremental.calibration import calibrate
from touchline.attribution.models.incremental.exposure import Exposure, Moments, Time, Visits
from touchline.attribution.models.incremental.hazard import Hazard
from touchline.attribution.models.incremental.parameters import FADING, VISIT
from touchline.attribution.models.incremental.synergy import Pairs, Synergy
from touchline.attribution.resampling import Draw
from touchline.tables.results import CHANNEL_EFFECTS, DELAY_CURVES

UNPAID_WORDS = {"direct", "organic", "seo", "referral", "none", "unpaid"}
PAID_WORDS = {"paid", "mail", "cpc", "ppc", "ads", "sea", "sem"}
FEW_CONVERSIONS = 200
PAIRED_CHANNELS, PAIRED_CONVERSIONS = 8, 100


@dataclass
class Incremental(Fitted):
    @property
    def needs_times(self) -> bool:
        return True

    def fit(self, history: History) -> Self:
        history = history.while_recorded()
        self.channels_, self._history = history.touches.channels, history
        self._exposure = Exposure.of(history)
        self.visit_log_ = isinstance(self._exposure, Visits)
        self.unpaid_ = self._find_unpaid()
        self._visits = self._exposure.chances(None)[1][:, :, 0].sum(axis=1)
        self._fit_hazard(None)
        if isinstance(self._exposure, Time) and len(working := self._strongest()) > 1:
            self._fit_hazard(Synergy(self._exposure, self._hazard.fading(self.rates_), working))
        self._calibrate(None)

        touches, journeys, size = history.touches, history.journeys, len(self.channels_)
        inside = touches.time >= history.start
        counts = history.source.events.weighted(touches.user[inside])
        shown = arrays.totals(touches.channel[inside], counts, size)
        caused = arrays.totals(journeys.channel, self.credit(journeys), size)
        self.weights_ = caused / np.maximum(shown, 1)
        much = np.maximum(caused, max(len(history.rows) / 10, FEW_CONVERSIONS / 2))
        self.unfading_ = (self._hazard.lasting(self.rates_) > much) & ~self.unpaid_
        return self

    def resampled(self, draw: Draw) -> Self:
        twin = copy.copy(self)
        twin.rates_ = self._hazard.refit(draw)
        twin._calibrate(draw)
        return twin

    def lean(self) -> Self:
        return trimmed(
            self,
            *("channels_", "visit_log_", "unpaid_", "rates_", "calibrations_", "_visits"),
            _exposure=self._exposure.lean,
            _hazard=self._hazard.lean,
            _synergy=self._synergy and self._synergy.lean,
        )

    def credit(self, journeys: Journeys) -> Floats:
        shares = self._observed(journeys)
        for calibration in self.calibrations_.values():
            shares = calibration.applied(shares, journeys)
        return shares

    def evidence(self) -> list[str]:
        untested = "visits" if self.visit_log_ else "observation"
        tested = {
            name: "test" if calibration.test_weight >= 0.5 else "weak test"
            for name, calibration in self.calibrations_.items()
        }
        return [tested.get(name, untested) for name in self.channels_]

    def remarks(self) -> list[str]:
        remarks = []
        if self.visit_log_:
            unpaid = ", ".join(sorted(np.array(self.channels_)[self.unpaid_]))
            yardstick = (
                f"an unpaid one ({unpaid})"
                if unpaid
                else "one from the weakest channel, as none is known to be unpaid "
                "(name them in [channels] unpaid)"
            )
            remarks.append(
                "Nearly every conversion coincides with a touch, as in a log of site visits, which "
                f"proves no cause. So a visit earns only what it converts above {yardstick}. The "
                "log cannot tell whether an ad brought the visit about; a holdout or lift test can."
            )
        if len(self._history.rows) < FEW_CONVERSIONS:
            remarks.append(
                f"With {len(self._history.rows)} conversions to learn from, few effects stand out "
                "from noise, and the rest count as baseline."
            )
        untried = {test.channel for test in self._history.experiments} - self.calibrations_.keys()
        short = [name for name, each in self.calibrations_.items() if each.falls_short]
        unfading = {*np.array(self.channels_)[self.unfading_]} - self.calibrations_.keys()
        about_channels = {
            "A test of {} is not used: those whom it treated converted after no such touch. Check "
            "its channel, its dates, its user ids and which arm is held out.": untried,
            "A test of {} found more than all the conversions that followed its touches, so the "
            "credit stops there. Touches may be missing from the log.": short,
            "People touched by {} convert more for the whole lookback. That may be who they are, "
            "so it counts as baseline. If the effect is that slow, raise lookback_days.": unfading,
        }
        return remarks + [
            remark.format(", ".join(sorted(names)))
            for remark, names in about_channels.items()
            if names
        ]

    def details(self) -> Details:
        edges, names = self._exposure.edges, np.array(self.channels_, object)
        density = self.rates_.weights[:, FADING] @ self._hazard.curves[FADING, 1:]
        arrived = np.cumsum(
            np.column_stack([np.zeros(len(names)), density * np.diff(edges)]), axis=1
        )
        works = (arrived[:, -1] > 0) & ~self.unpaid_
        arrived = arrived / np.where(works, arrived[:, -1], np.nan)[:, None]
        tests = [self.calibrations_.get(name) for name in self.channels_]
        effects = {
            "channel": names,
            "effect": self.weights_,
            "median_delay_days": [
                np.interp(0.5, a, edges) if w else None for a, w in zip(arrived, works, strict=True)
            ],
            "repeat_factor": np.where(works, np.exp(-self.rates_.fatigue), np.nan),
            "test_weight": [test and test.test_weight for test in tests],
        }
        curves = {
            "channel": np.repeat(names[works], len(edges)),
            "days": np.tile(edges, works.sum()),
            "arrived": arrived[works].ravel(),
        }
        return {CHANNEL_EFFECTS: pd.DataFrame(effects), DELAY_CURVES: pd.DataFrame(curves)}

    def _find_unpaid(self) -> Flags:
        rules = self._history.rule.settings.channels

        def unpaid(name: str) -> bool:
            if matches(name, [*rules.direct, *(rules.unpaid or ())]):
                return True
            words = set(re.findall("[a-z]+", name.lower()))
            by_name = self.visit_log_ and rules.unpaid is None
            return by_name and bool(words & UNPAID_WORDS) and not words & PAID_WORDS

        return np.array([unpaid(name) for name in self.channels_])

    def _fit_hazard(self, synergy: Synergy | None) -> None:
        self._synergy = synergy
        self._history.journeys.with_direct.memo.clear()
        moments, _ = self._moments(self._history.journeys.with_direct)
        self._hazard = Hazard(self._exposure, moments, synergy)
        self.rates_ = self._hazard.fit()

    def _strongest(self) -> Ints:
        """The channels that cause enough to show how they work together."""
        journeys = self._history.journeys
        caused = arrays.totals(journeys.channel, self._observed(journeys), len(self.channels_))
        ranked = np.argsort(-caused, kind="stable")[:PAIRED_CHANNELS]
        return ranked[caused[ranked] >= PAIRED_CONVERSIONS]

    def _moments(self, journeys: Journeys) -> tuple[Moments, Pairs | None]:
        """Kept, because every draw asks about the same journeys."""
        if (key := (self._exposure, self._synergy)) not in journeys.memo:
            moments, pairs = self._exposure.moments(journeys, self.codes(journeys)), None
            if self._synergy:
                pairs = self._synergy.pairs(journeys, moments)
                terms = sparse.hstack([moments.terms, self._synergy.terms(journeys, pairs)], "csr")
                moments = replace(moments, terms=terms)
            journeys.memo[key] = moments, pairs
        return journeys.memo[key]

    def _observed(self, journeys: Journeys) -> Floats:
        """Each step's part of the rate at its conversion."""
        caused = self._hazard.fading(self.rates_)
        if self.visit_log_:
            # A visit earns what it does, then and later, beyond what an unpaid one does.
            caused[:, :, 0] = self.rates_.weights[:, [VISIT]]
            if (unpaid := self._visits * self.unpaid_).any():
                usual = np.average(caused, axis=0, weights=unpaid)
            else:
                common = np.flatnonzero(self._visits >= self._visits.max() / 100)
                usual = caused[common[np.argmin(caused[common, 0, 0])]]
            caused = np.maximum(caused - usual, 0)
        caused[self.unpaid_] = 0
        whole = journeys.with_direct
        (moments, pairs), rate = self._moments(whole), np.zeros(len(whole.touch))
        rate[moments.step] = caused.ravel()[moments.cell]
        if pairs:  # what takes two touches is shared between them
            joint = self.rates_.terms[self._exposure.baseline_terms + pairs.term] * pairs.strength
            for step in (pairs.earlier, pairs.later):
                rate += arrays.totals(step, joint / 2, len(rate))
        return (rate / self._hazard.total(self.rates_, moments)[whole.owner])[journeys.kept]

    def _calibrate(self, draw: Draw | None) -> None:
        tests = self._history.experiments
        found = (
            calibrate(name, [test for test in tests if test.channel == name], self._observed, draw)
            for name in self.channels_
            if any(test.channel == name for test in tests)
        )
        self.calibrations_ = {each.channel: each for each in found if each}
