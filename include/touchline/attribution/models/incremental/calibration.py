"""Holding a channel's observed credit to what tests measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from touchline.arrays import Flags, Floats
from touchline.attribution.experiments import Experiment
from touchline.attribution.journeys import Journeys
from touchline.attribution.resampling import Draw


@dataclass(frozen=True)
class Calibration:
    channel: str
    scale: float  # of the observed credit, up to 1
    extra: float  # the share of the baseline that it takes besides, in journeys that hold it
    test_weight: float

    @property
    def falls_short(self) -> bool:
        return self.extra == 1

    def applied(self, shares: Floats, journeys: Journeys) -> Floats:
        own = _steps_of(self.channel, journeys)
        extra = self.extra * _room(shares, journeys, own)
        return np.where(own, shares * self.scale + extra, shares)


def calibrate(
    channel: str,
    experiments: Sequence[Experiment],
    observed: Callable[[Journeys], Floats],
    draw: Draw | None,
) -> Calibration | None:
    """None if the channel touched nobody who converted during its tests."""
    rows = []
    for test in experiments:
        journeys, shares = test.journeys, observed(test.journeys)
        own, contrast = _steps_of(channel, journeys), test.contrast(draw)[journeys.owner]
        found = contrast @ (shares * own), contrast @ _room(shares, journeys, own)
        rows.append((test.lift(draw), *found, max(test.standard_error, 1e-9)))
    lifts, claims, rooms, errors = np.array(rows).T
    # Tests are pooled by how much they could show, against their noise.
    weights = np.maximum(claims + rooms, 0) / errors**2
    if not weights.any():
        return None
    lift, claimed, room = (float(weights @ figures) for figures in (lifts, claims, rooms))
    claimed, noise = max(claimed, 0), float(weights**2 @ errors**2)
    # Observation may be off by its whole size, or by more where a test clearly says so.
    doubt = max(claimed, room / 10) ** 2 + max((lift - claimed) ** 2 - 4 * noise, 0)
    test_weight = doubt / (doubt + noise)
    target = claimed + test_weight * (lift - claimed)
    if not draw:  # a draw may go below 0, or a test that found nothing would seem certain
        target = max(target, 0)
    if claimed and target < claimed:
        return Calibration(channel, target / claimed, 0, test_weight)
    if room <= 0:
        return Calibration(channel, 1, 0, test_weight)
    return Calibration(channel, 1, min((target - claimed) / room, 1), test_weight)


def _steps_of(channel: str, journeys: Journeys) -> Flags:
    return np.array([name == channel for name in journeys.touches.channels], bool)[journeys.channel]


def _room(shares: Floats, journeys: Journeys, own: Flags) -> Floats:
    """Each journey's baseline, spread over the channel's steps in it."""
    baseline = np.maximum(1 - journeys.total(shares), 0)
    return own * baseline[journeys.owner] / journeys.namesakes
