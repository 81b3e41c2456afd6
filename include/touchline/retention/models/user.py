"""Each exposed user's chance of returning. A cohort's forecast is its users' mean."""

from dataclasses import dataclass
from datetime import date
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import PrivateAttr
from scipy.special import expit

from touchline.arrays import Flags, Floats, Ints
from touchline.retention.audience import BYSTANDERS
from touchline.retention.cohorts import Cohorts
from touchline.retention.models.base import Example, Forecaster, Habitat
from touchline.retention.models.mixed import Design, MixedLogistic
from touchline.retention.models.signs import Signs, bucket_terms
from touchline.retention.spread import Forecast, of_rate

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
class Users:
    """Some of a past day's members, each at some hour."""

    day: date
    exposed: bool
    design: Design
    returned: Flags
    horizon: int
    habitat: Habitat


class UserLevel(Forecaster):
    regression: MixedLogistic = MixedLogistic(deviations=DEVIATIONS, fixed=["base", "user"])
    horizon_: int = 1
    habitat_: Habitat | None = None
    recall_: int = 0
    note_: str | None = None
    # The forecast and the verdict need the same scores.
    _scorings: WeakKeyDictionary[Cohorts, tuple[Signs, dict[int, tuple[Floats, float]]]] = (
        PrivateAttr(default_factory=WeakKeyDictionary)
    )

    @staticmethod
    def study(example: Example) -> Users:
        state, random = example.cohorts.state, example.random
        size = min(max(USERS_A_DAY // example.campaigns, LEAST_USERS), len(state.entry))
        members = np.sort(random.choice(len(state.entry), size, replace=False))
        slot = random.integers(state.entry[members], len(state.day.hours))
        # In a young log each day has more history than the last, which would pass for an effect of
        # the day. So some users are shown with as little as the first day had.
        least, most = (
            example.habitat.recall(example.habitat.first_day),
            example.habitat.recall(state.day.date),
        )
        recall = np.where(random.random(size) < 0.4, random.integers(least, most + 1, size), most)
        design = Signs(state, example.horizon, example.habitat, members, recall).at(slot)
        exposed, returned = state.campaign.name != BYSTANDERS, example.returned[members]
        return Users(state.day.date, exposed, design, returned, example.horizon, example.habitat)

    def fit(self, lessons: list[Users], days: list[date]) -> Self:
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
        state, users = cohorts.state, cohorts.exposed[..., slots]
        totals, doubts = np.zeros(users.shape), np.ones(len(slots))
        for column, slot in enumerate(slots.tolist()):
            if state.members_by(slot):
                log_odds, doubts[column] = self._scored(cohorts, slot)
                totals[..., column] = cohorts.total(expit(log_odds))
        return of_rate(totals / np.maximum(users, 1), doubts, users)

    def blind_chances(self, cohorts: Cohorts, slot: int) -> Floats:
        """For the members by then, from what each did and not from which bucket they are in."""
        state, (log_odds, _) = cohorts.state, self._scored(cohorts, slot)
        known = np.array([self.regression.effect(term) for term in bucket_terms(state)])
        return expit(log_odds - known[state.bucket[: len(log_odds)]])

    def _scored(self, cohorts: Cohorts, slot: int) -> tuple[Floats, float]:
        """The members' log odds, and the doubt about their mean."""
        assert self.habitat_
        if cohorts not in self._scorings:
            recall = np.array([self.recall_])
            signs = Signs(cohorts.state, self.horizon_, self.habitat_, slice(None), recall)
            self._scorings[cohorts] = signs, {}
        signs, by_slot = self._scorings[cohorts]
        if slot not in by_slot:
            design = signs.at(np.full(cohorts.state.members_by(slot), slot))
            by_slot[slot] = self.regression.log_odds(design), self.regression.doubt(design)
        return by_slot[slot]

    def note(self, cohorts: Cohorts) -> str | None:
        return self.note_
