"""Each exposed user's chance of returning. A cohort's forecast is its users' mean."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import PrivateAttr
from scipy import sparse
from scipy.special import expit

from touchline.arrays import Flags, Floats, Ints
from touchline.retention.audience import BYSTANDERS
from touchline.retention.cohorts import Cohorts, membership
from touchline.retention.models.base import Example, Forecaster, Habitat
from touchline.retention.models.mixed import Design, MixedLogistic
from touchline.retention.models.signs import Signs, bucket_terms
from touchline.retention.spread import Forecast, of_rate
from touchline.retention.state import Members

USERS_A_DAY, LEAST_USERS = 20_000, 50
ENOUGH_DAYS = 5

# How large each family's effects on the log odds are assumed to be.
DEVIATIONS = {
    "base": 3.0,
    "user": 0.7,
    "event": 0.3,
    "event_mean": 0.15,
    "tag": 0.15,
    "tag_off": 0.1,
    "kind": 0.15,
    "campaign": 0.12,
    "bucket": 0.08,
    "off_later": 0.6,
    "off_today": 0.3,
    "weekday": 0.2,
    "holiday": 0.25,
    "special_later": 0.5,
    "special_today": 0.3,
    "day": 0.08,
    "drift": 0.02,
}
SWINGS = {"day": 1.4, "weekday": 1.4}  # and at least so many times the habitat's swing


@dataclass(frozen=True)
class Sampled:
    """Some of a past day's members, each at some hour."""

    day: date
    exposed: bool
    design: Design
    returned: Flags
    horizon: int
    habitat: Habitat


class _Scoring:
    """One shard's members under one model."""

    def __init__(self, regression: MixedLogistic, signs: Signs, shape: tuple[int, int]) -> None:
        self.signs, self._regression, self._shape = signs, regression, shape
        self._by_slot: dict[int, tuple[Floats, dict[str, float]]] = {}

    def at(self, slot: int) -> tuple[Floats, dict[str, float]]:
        """The log odds of the members by then, and the totals of their terms."""
        if slot not in self._by_slot:
            design = self.signs.at(np.full(self.signs.state.members_by(slot), slot))
            self._by_slot[slot] = self._regression.log_odds(design), design.totals()
        return self._by_slot[slot]

    def by_cohort(self, values: Floats) -> Floats:
        """Sums over [segment, bucket], of a value for each of the first members."""
        padded = np.pad(values.astype(float), (0, len(self.signs.state.user) - len(values)))
        return (self._membership @ padded).reshape(self._shape)

    @cached_property
    def _membership(self) -> sparse.csc_array:
        return membership(self.signs.state.segment, self.signs.state.bucket, *self._shape)


class UserLevel(Forecaster):
    regression: MixedLogistic = MixedLogistic(deviations=DEVIATIONS, fixed=["base", "user"])
    horizon_: int = 1
    habitat_: Habitat | None = None
    recall_: int = 0
    note_: str | None = None
    # The forecast and the verdict need the same scores.
    _scorings: WeakKeyDictionary[Cohorts, _Scoring] = PrivateAttr(default_factory=WeakKeyDictionary)

    @staticmethod
    def study(example: Example) -> Sampled:
        cohorts, habitat, random = example.cohorts, example.habitat, example.random
        state, entered = cohorts.state, cohorts.entered
        size = min(max(USERS_A_DAY // example.campaigns, LEAST_USERS), entered[-1])
        places = np.sort(random.choice(entered[-1], size, replace=False))
        slot = random.integers(entered.searchsorted(places, "right"), len(entered))
        # In a young log each day has more history than the last, which would pass for an effect of
        # the day. So some users are shown with as little as the first day had.
        least, most = habitat.recall(habitat.first_day), habitat.recall(state.day.date)
        recall = np.where(random.random(size) < 0.4, random.integers(least, most + 1, size), most)
        designs, returned = [], []
        for members, held, rows in cohorts.located(places):
            if len(rows):
                signs = Signs(cohorts, members, example.horizon, habitat, rows, recall[held])
                designs.append(signs.at(slot[held]))
                returned.append(members.returned[example.horizon][rows])
        exposed, design = state.campaign.name != BYSTANDERS, Design.stacked(designs)
        return Sampled(
            state.day.date, exposed, design, np.concatenate(returned), example.horizon, habitat
        )

    def fit(self, lessons: list[Sampled], days: list[date]) -> Self:
        # A few labelled days cannot show how much days differ, but the product's traffic can.
        swing = lessons[0].habitat.swing
        wider = {name: max(DEVIATIONS[name], times * swing) for name, times in SWINGS.items()}
        self.regression.deviations = DEVIATIONS | wider
        self.regression.fit([u.design for u in lessons], [u.returned for u in lessons])
        self.horizon_, self.habitat_ = lessons[0].horizon, lessons[0].habitat
        self.recall_ = self.habitat_.recall(lessons[-1].day)
        if not any(users.exposed for users in lessons):
            self.note_ = "no past campaign: learned from all active users"
        elif (known := len({users.day for users in lessons})) < ENOUGH_DAYS:
            self.note_ = f"too little history: days with labels: {known}"
        return self

    def predict(self, cohorts: Cohorts, slots: Ints) -> Forecast:
        users = cohorts.exposed[..., slots]
        chances, terms = np.zeros(users.shape), [Counter[str]() for _ in slots]
        for members in cohorts.shards():
            scoring = self._scoring(cohorts, members)
            for column, slot in enumerate(slots.tolist()):
                if members.members_by(slot):
                    log_odds, totals = scoring.at(slot)
                    chances[..., column] += scoring.by_cohort(expit(log_odds))
                    terms[column].update(totals)
        rows = zip(terms, cohorts.entered[slots].tolist(), strict=True)
        doubts = np.array([self.regression.doubt(own, n) if n else 1 for own, n in rows])
        return of_rate(chances / np.maximum(users, 1), doubts, users)

    def blind_chances(self, cohorts: Cohorts, members: Members, slot: int) -> Floats:
        """For the members by then, from what each did and not from which bucket they are in."""
        if not members.members_by(slot):
            return np.zeros(0)
        log_odds, _ = self._scoring(cohorts, members).at(slot)
        known = np.array([self.regression.effect(term) for term in bucket_terms(members)])
        return expit(log_odds - known[members.bucket[: len(log_odds)]])

    def note(self, cohorts: Cohorts) -> str | None:
        return self.note_

    def _scoring(self, cohorts: Cohorts, members: Members) -> _Scoring:
        """Only a campaign's latest shard is remembered."""
        assert self.habitat_
        if cohorts not in self._scorings or self._scorings[cohorts].signs.state is not members:
            recall = np.array([self.recall_])
            signs = Signs(cohorts, members, self.horizon_, self.habitat_, slice(None), recall)
            self._scorings[cohorts] = _Scoring(self.regression, signs, cohorts.shape[:2])
        return self._scorings[cohorts]
