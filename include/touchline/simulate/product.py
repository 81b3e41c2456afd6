"""A product's users coming and going, and campaigns with known effects on their return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from touchline import clock
from touchline.arrays import Flags, Floats, Ints
from touchline.calendar import Calendar

# Sessions by hour of the day, on working days and on days off.
WORK_HOURS = np.array([2, 1, 1, 1, 1, 1, 3, 5, 7, 6, 6, 6, 8, 6, 5, 5, 5, 6, 7, 8, 10, 10, 7, 4])
OFF_HOURS = np.array([3, 2, 1, 1, 1, 1, 1, 2, 4, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 8, 9, 9, 7, 5])
CITIES = ["Berlin", "Lagos", "Lima", "Mumbai", "Osaka", "上海"]


@dataclass(frozen=True)
class Seasons:
    """Effects on the log of everyone's rate of sessions."""

    day_off: float = -0.3
    holiday: float = -0.15  # beyond a day off
    weekday: float = 0.05  # the deviation of each weekday's own effect
    shock: float = 0.04  # and of a day's, which no calendar foretells and which lingers a little


SEASONS = {
    "calm": Seasons(),
    # These three move a whole day's retention by about 9 points.
    "office": Seasons(day_off=-1.0, holiday=-0.2, weekday=0.08, shock=0.1),
    "weekly": Seasons(day_off=0.15, holiday=0.4, weekday=0.4, shock=0.1),
    "erratic": Seasons(day_off=-0.1, holiday=0, weekday=0.03, shock=0.42),
}


@dataclass(frozen=True)
class Treatment:
    engages: float = 0  # multiplies the rest of today's sessions and tomorrow's by e to this
    reserves: float = 0  # the share who reserve a coupon, which shows in nothing else today
    claims: float = 0  # the share who claim one today, which changes nothing
    only: tuple[str, str] | None = None  # the tag value that it acts on


@dataclass(frozen=True)
class Offer:
    name: str
    kind: str
    buckets: dict[str, Treatment]  # beside the control
    reach: float = 0.5  # the share of users who are eligible
    days: tuple[int, int] = (-(10**6), 0)  # its first and last, where the log's last day is 0
    pushed: bool = False  # so it exposes users who did not come
    novices: bool = False  # so it favours the less keen


OFFERS = (
    Offer("home_banner", "growth", {"variant": Treatment()}, reach=0.6),
    Offer("daily_deals", "promotion", {"coupon": Treatment(claims=0.5)}, reach=0.4),
    Offer("win_back", "growth", {"push": Treatment(0.1)}, reach=0.08, pushed=True, novices=True),
    Offer("pop_up", "growth", {"pop_up": Treatment(-0.5)}, reach=0.3, days=(-20, -15)),
    Offer("reserve_coupon", "promotion", {"coupon": Treatment(reserves=0.4)}, days=(-5, 0)),
    Offer("app_quest", "growth", {"quest": Treatment(0.6, only=("platform", "ios"))}, days=(-9, 0)),
    Offer("flash_coupon", "promotion", {"coupon": Treatment(0.7, claims=0.4)}, days=(-2, 0)),
)
# A bucket, its users today, the log of their boost tomorrow, and the pull of their coupons.
Act = tuple[str, Ints, Floats, Floats]
COUPON_PULL = 0.4  # the chance that a reserved coupon brings its holder back


@dataclass
class Product:
    users: int
    days: Sequence[date]
    calendar: Calendar
    seasons: Seasons = field(default_factory=Seasons)
    offers: Sequence[Offer] = OFFERS
    seed: int = 0

    def __post_init__(self) -> None:
        random, users = np.random.default_rng([self.seed, 2]), self.users
        self._random = random
        age = (18 + random.gamma(3, 6, users)).astype(int)
        self.tags = pd.DataFrame(
            {
                "age": age,
                "gender": random.choice(["f", "m", ""], users, p=[0.47, 0.47, 0.06]),
                "platform": random.choice(["android", "ios", "web"], users, p=[0.5, 0.35, 0.15]),
                "city": random.choice(CITIES, users, p=[0.35, 0.25, 0.15, 0.12, 0.08, 0.05]),
            }
        )
        web = (self.tags["platform"] == "web").to_numpy()
        self._keenness = random.normal(-1.0 - 0.01 * (age - 36) - 0.4 * web, 1.0)
        self._off_taste = random.normal(-0.3 * web, 0.4)
        self._buys = random.beta(1, 12, users)
        self._mood = random.normal(0, 0.6, users)
        # A few join and a few leave each day.
        span = len(self.days)
        self._joins = np.where(
            random.random(users) < 0.003 * span, random.integers(0, span, users), 0
        )
        self._leaves = self._joins + random.exponential(np.where(self._joins > 0, 15, 400))
        self._weekdays = random.normal(0, 1, 7)
        self._weekdays *= self.seasons.weekday / self._weekdays.std()
        self._shock = random.normal(0, self.seasons.shock)
        self._arms = {offer.name: self._assigned(offer) for offer in self.offers}

    def run(self) -> dict[str, pd.DataFrame]:
        """activity, campaign_events and truth, with `user`, and `day` and `hour` as numbers.

        The truth has each exposed user's gain in the chance of returning on the next day.
        """
        made: dict[str, list[pd.DataFrame]] = {"activity": [], "campaign_events": [], "truth": []}
        carried, pull = np.zeros(self.users), np.zeros(self.users)
        rate = self._rate(0)
        for n, day in enumerate(self.days):
            shape = OFF_HOURS if self.calendar.is_off(day) else WORK_HOURS
            drawn = self._random.random(self.users) < pull
            today = _Day(self._random, shape / shape.sum(), rate * np.exp(carried), drawn)
            acts = [
                (offer, *act)
                for offer in self.offers
                if offer.days[0] <= n + 1 - len(self.days) <= offer.days[1]
                for act in self._expose(offer, today)
            ]
            carried, pull = np.zeros(self.users), np.zeros(self.users)
            for *_, users, boost, pulled in acts:
                carried[users] += boost
                pull[users] = np.maximum(pull[users], pulled)
            rate = self._rate(n + 1)
            for offer, bucket, users, boost, pulled in acts:
                away = np.exp(-rate[users] * np.exp(carried[users])) * (1 - pull[users])
                without = np.exp(-rate[users] * np.exp(carried[users] - boost))
                gain = without * (1 - pull[users]) / (1 - pulled) - away
                truth = {"campaign": offer.name, "bucket": bucket, "user": users, "gain": gain}
                made["truth"].append(pd.DataFrame(truth).assign(day=n))
            made["activity"].append(today.sessions.assign(day=n))
            made["campaign_events"] += [e.assign(day=n) for e in today.events(self._buys)]
        return {name: pd.concat(parts, ignore_index=True) for name, parts in made.items() if parts}

    def _assigned(self, offer: Offer) -> Ints:
        """Each user's bucket, of which 0 is the control; -1 if they are not eligible."""
        favour = np.where(self._keenness < -1, 1.6, 0.4) if offer.novices else 1
        eligible = self._random.random(self.users) < offer.reach * favour
        return np.where(eligible, self._random.integers(0, len(offer.buckets) + 1, self.users), -1)

    def _rate(self, n: int) -> Floats:
        """Each user's expected sessions on the next day in turn, without any campaign."""
        day, seasons, random = self.days[0] + n * clock.DAY, self.seasons, self._random
        self._mood = 0.8 * self._mood + random.normal(0, 0.6 * 0.6, self.users)
        self._shock = 0.5 * self._shock + random.normal(0, seasons.shock * 0.75**0.5)
        level = (
            self._weekdays[day.weekday()]
            + self._shock
            + seasons.holiday * self.calendar.is_holiday(day)
        )
        level = level + self.calendar.is_off(day) * (seasons.day_off + self._off_taste)
        present = (self._joins <= n) & (n < self._leaves)
        return np.exp(np.minimum(self._keenness + self._mood + level, 3)) * present

    def _expose(self, offer: Offer, today: _Day) -> list[Act]:
        arms, acts = self._arms[offer.name], list[Act]()
        start = self._random.uniform(9, 10, self.users) if offer.pushed else today.first_hour
        for arm, (bucket, treatment) in enumerate(
            {"control": Treatment(), **offer.buckets}.items()
        ):
            users = np.flatnonzero((arms == arm) & (start < 24))
            acts_on = np.ones(len(users), bool)
            if treatment.only:
                acts_on = (self.tags[treatment.only[0]] == treatment.only[1]).to_numpy()[users]
            boost = treatment.engages * acts_on
            reserved = acts_on & (self._random.random(len(users)) < treatment.reserves)
            today.expose(offer.name, bucket, treatment, users, start[users], boost, reserved)
            acts.append((bucket, users, boost, COUPON_PULL * reserved))
        return acts


class _Day:
    """One day's sessions, as the campaigns change them."""

    def __init__(
        self, random: np.random.Generator, shape: Floats, rate: Floats, drawn: Flags
    ) -> None:
        self._random, self._shape, self._rate = random, shape, rate
        self.sessions = self._drawn(np.arange(len(rate)), random.poisson(rate) + drawn)
        self.first_hour = np.full(len(rate), np.inf)
        np.minimum.at(self.first_hour, self.sessions["user"], self.sessions["hour"])
        self._exposed: list[tuple[pd.DataFrame, Treatment]] = []

    def expose(
        self,
        campaign: str,
        bucket: str,
        treatment: Treatment,
        users: Ints,
        hours: Floats,
        boost: Floats,
        reserved: Flags,
    ) -> None:
        since, factor = np.full(len(self._rate), np.inf), np.ones(len(self._rate))
        since[users], factor[users] = hours, np.exp(boost)
        if treatment.engages:
            more = self._random.poisson(self._rate[users] * np.maximum(factor[users] - 1, 0))
            added, own = self._drawn(users, more), self.sessions["user"]
            kept = (self.sessions["hour"] <= since[own]) | (
                self._random.random(len(own)) < factor[own]
            )
            added = added[added["hour"] > since[added["user"]]]
            self.sessions = pd.concat([self.sessions[kept], added], ignore_index=True)
        members = {"user": users, "hour": hours, "campaign": campaign, "bucket": bucket}
        self._exposed.append((pd.DataFrame(members).assign(reserved=reserved), treatment))

    def events(self, buys: Floats) -> list[pd.DataFrame]:
        def some(rows: pd.DataFrame, chance: Floats | float, event: str) -> pd.DataFrame:
            chosen = rows[self._random.random(len(rows)) < chance]
            later = chosen["hour"] + (24 - chosen["hour"]).clip(upper=0.1) / 2
            return chosen.assign(hour=later, event=event)

        events = []
        for members, treatment in self._exposed:
            visits = members.merge(self.sessions, on="user", suffixes=("_exposed", ""))
            visits = visits[visits["hour"] >= visits["hour_exposed"]]
            clicks = some(visits, 0.2, "click")
            claims = some(visits, treatment.claims, "coupon_claim").drop_duplicates("user")
            events += [
                members.assign(event="exposure"),
                some(members[members["reserved"]], 1, "coupon_reserve"),
                some(visits, 0.6, "page_view"),
                some(visits, 0.02, "publish"),
                some(clicks, 2 * buys[clicks["user"]], "purchase"),
                some(claims, 0.3, "coupon_use"),
                clicks,
                claims,
            ]
        return [rows[["user", "hour", "campaign", "event", "bucket"]] for rows in events]

    def _drawn(self, users: Ints, counts: Ints) -> pd.DataFrame:
        user = np.repeat(users, counts)
        hour = self._random.choice(24, len(user), p=self._shape) + self._random.random(len(user))
        return pd.DataFrame({"user": user, "hour": hour})
