"""The signs that a user will return: their history, their day so far, and the calendar.

A user's history is measured against what is usual and shrunk toward it, so that a sign means the
same after two days of logs as after thirty.
"""

from functools import cached_property

import numpy as np
from scipy.special import logit

from touchline import arrays, clock
from touchline.arrays import Floats, Ints
from touchline.labels import fold
from touchline.retention.cohorts import Cohorts
from touchline.retention.models.base import Habitat
from touchline.retention.models.mixed import Design
from touchline.retention.state import HISTORY_DAYS, CampaignDay, Members

AGES = np.arange(1, HISTORY_DAYS + 1)


def bucket_terms(state: CampaignDay) -> list[str]:
    return [f"bucket:{fold(state.campaign.name)} {fold(bucket)}" for bucket in state.buckets]


def _usual_gains(cohorts: Cohorts) -> tuple[Floats, Floats]:
    """The campaign's mean by [event, slot], and what [event, bucket, slot] is set against.

    An event that some bucket lacks, such as claiming its coupon, is set against the member's own
    bucket: keen users claim, but that does not make the bucket keener.
    """
    sums, sizes = cohorts.gains, cohorts.exposed[0]
    overall = sums.sum(axis=1) / np.maximum(sizes.sum(axis=0), 1)
    everywhere = ((sums > 0) | (sizes == 0)).all(axis=1)
    return overall, np.where(everywhere[:, None], overall[:, None], sums / np.maximum(sizes, 1))


class Signs:
    def __init__(
        self,
        cohorts: Cohorts,
        state: Members,
        horizon: int,
        habitat: Habitat,
        members: Ints | slice,
        recall: Ints,
    ) -> None:
        """`recall` is how many days of history to use: for each of the members, or for all."""
        self.state, self.habitat, self.members, self.recall = state, habitat, members, recall
        self.today, self.later = state.day.date, state.day.date + horizon * clock.DAY
        self.today_off, self.later_off = map(habitat.calendar.is_off, (self.today, self.later))
        self._overall, self._centres = _usual_gains(cohorts)

    def at(self, slot: Ints) -> Design:
        """The first members, each at its slot."""
        count, state = len(slot), self.state
        past = {name: values[:count] for name, values in self._history.items()}
        numbers = {f"user:{name}": values for name, values in self._user(slot, past).items()}
        name, kind = fold(state.campaign.name), state.campaign.kind
        context = (*self._context(), f"kind:{kind}", f"campaign:{name}")
        buckets = [(*context, term) for term in bucket_terms(state)]
        segments = [self._segment_terms(*segment) for segment in state.day.segments]
        return Design(numbers | self._events(slot), self._levels[:count], [*segments, *buckets])

    @cached_property
    def _levels(self) -> Ints:
        """Everyone is in segment 0, so its column is free to hold the bucket."""
        level = np.array(self.state.segment[self.members], np.intp, order="F")
        level[:, 0] = self.state.bucket[self.members] + np.int32(len(self.state.day.segments))
        return level

    def _segment_terms(self, tag: str, value: str) -> tuple[str, ...]:
        if tag == "activity_level":  # its meaning shifts as history grows; the habits say more
            return ()
        name = f"{tag} {fold(value)}"
        off = {"later": self.later_off, "today": self.today_off}
        return f"tag:{name}", *(f"tag_off:{name} {when}" for when in off if off[when])

    def _context(self) -> tuple[str, ...]:
        calendar, terms = self.habitat.calendar, ["base:", f"day:{self.today}"]
        terms += [f"drift:{day}" for day in clock.days_from(self.habitat.first_day, self.today)[1:]]
        terms.append(f"weekday:{self.today.weekday()}")
        for when, day in (("today", self.today), ("later", self.later)):
            terms += [f"off_{when}:"] * calendar.is_off(day)
            terms += [f"holiday:{when}"] * calendar.is_holiday(day)
            terms += [f"special_{when}:{name}" for name in calendar.occasions(day)]
        return tuple(terms)

    @cached_property
    def _history(self) -> dict[str, Floats]:
        habitat, day = self.habitat, self.state.day
        seen = (~np.isnan(day.active_before) & (self.recall[:, None] >= AGES)).astype(np.float32)
        uses = np.minimum(self.state.history[self.members], habitat.most_uses) * seen
        # On a day when few came, staying away says little.
        level = np.minimum(np.nan_to_num(day.active_before) / habitat.active_users, 1.5)
        days = [self.today - int(age) * clock.DAY for age in AGES]
        weights = {
            "habit": 0.5 ** (AGES / 14),
            "lately": 0.5 ** (AGES / 2.5),
            "like_days": [habitat.calendar.is_off(past) == self.later_off for past in days],
            "weekday": [past.weekday() == self.later.weekday() for past in days],
            "yesterday": AGES == 1,
            "ever": AGES > 0,
        }
        matrix = np.array(list(weights.values()), np.float32)
        by_day = {"active": np.sign(uses), "uses": uses, "days": seen, "level": seen * level}
        return {
            f"{name} {what}": np.broadcast_to(sums.astype(np.float32), len(uses))
            for what, values in by_day.items()
            for name, sums in zip(weights, matrix @ values.T, strict=True)
        }

    @cached_property
    def _running(self) -> tuple[Ints, Ints, Ints]:
        """By [slot, member]: uses so far, slots with a use, and the last such slot from 1."""
        uses = np.ascontiguousarray(self.state.uses[self.members].T)
        marks = (uses > 0) * np.arange(1, len(uses) + 1, dtype=np.uint8)[:, None]
        total, busy = uses.astype(np.uint16), (uses > 0).astype(np.uint8)
        for slot in range(1, len(uses)):  # far quicker than accumulating along an axis
            total[slot] += total[slot - 1]
            busy[slot] += busy[slot - 1]
            np.maximum(marks[slot], marks[slot - 1], out=marks[slot])
        return total, busy, marks

    def _user(self, slot: Ints, past: dict[str, Floats]) -> dict[str, Floats]:
        habitat, usual, member = self.habitat, self.habitat.return_rate, np.arange(len(slot))
        cell = slot * self._running[0].shape[1] + member
        total, busy, last = (part.take(cell).astype(np.float32) for part in self._running)
        hours = (self.state.day.hours / 24).astype(np.float32).clip(1 / 24)
        passed, entered = hours[slot], hours[self.state.entry[self.members][: len(slot)]]

        def odds(days: str, prior: Floats | float, prior_days: float) -> tuple[Floats, Floats]:
            """The share of such days with a use, and its log odds."""
            surplus = past[f"{days} active"] - usual * past[f"{days} level"]
            gain = (surplus + past[f"{days} days"] * (usual - prior)) / (
                past[f"{days} days"] + prior_days
            )
            rate = np.clip(prior + gain, usual / 20, 0.98)
            return rate, np.log(rate / (1 - rate))

        def pace(days: str) -> Floats:
            """Uses a day, today's so far included, against the usual."""
            uses = (past[f"{days} uses"] + np.minimum(total, habitat.most_uses)) / habitat.uses
            return np.log((uses + 0.3) / (past[f"{days} level"] + passed + 0.7) / usual)

        rate, habit = odds("habit", usual, 2)
        signs = {
            days: odds(days, rate, 3)[1] - habit for days in ("lately", "like_days", "weekday")
        }
        habit -= float(logit(usual))
        short, hour = 3 / (past["ever days"] + 3), passed - 0.5
        active, uses, steady = np.sign(total) - 1, np.log1p(total) - 1, pace("habit")
        return signs | {
            "habit": habit,
            "habit_later_off": habit * self.later_off,
            "habit_today_off": habit * self.today_off,
            "yesterday": past["yesterday active"] - usual * past["yesterday level"],
            "unseen": (past["ever active"] == 0) * (1 - short) ** 2,
            "pace": steady,
            "pace_squared": steady**2,
            "pace_lately": pace("lately") - steady,
            "pace_short": steady * short,
            "short": short,
            "short_squared": short**2,
            "short_hour": short * hour,
            "active": active,
            "active_hour": active * hour,
            "active_pace": active * steady,
            "active_short": active * short,
            "uses": uses,
            "uses_hour": uses * hour,
            "hours_active": np.log1p(busy) - 1,
            "idle": (active + 1) * ((slot + 1).astype(np.float32) - last) / 24,
            "hour": hour,
            "hour_squared": hour**2,
            "since_entry": passed - entered,
        }

    def _events(self, slot: Ints) -> dict[str, Floats]:
        """Each member's events against what is usual, and the campaign's mean."""
        state, overall, centres = self.state, self._overall, self._centres
        events, _, slots = centres.shape
        chosen = np.arange(len(state.entry))[self.members][: len(slot)]
        row, until = np.zeros(len(state.entry), int), np.full(len(state.entry), -1, np.int8)
        row[chosen], until[chosen] = np.arange(len(slot)), slot
        counted = np.flatnonzero(state.slot <= until[state.actor])
        cell = state.event[counted] * np.int64(len(slot)) + row[state.actor[counted]]
        own = arrays.totals(cell, state.gain[counted], events * len(slot)).reshape(-1, len(slot))
        place, signs = state.bucket[chosen] * np.int64(slots) + slot, {}
        for code, name in enumerate(state.events):
            signs[f"event:{name}"] = (own[code] - centres[code].take(place)).astype(np.float32)
            signs[f"event_mean:{name}"] = overall[code].astype(np.float32)[slot]
        return signs
