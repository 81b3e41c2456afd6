"""The parts that markets are built from. Time is in days from the start."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from touchline.tables.sources import BASELINE


@dataclass(frozen=True)
class Channel:
    name: str
    reach: float  # touches a user, in 30 days
    effect: float  # conversions that one touch causes
    delay: float  # mean days from the touch to the conversion
    shape: float = 1  # of the delay's gamma distribution; above 1, it peaks after the touch
    price: float = 0  # of one touch
    touch_type: str = "click"


@dataclass(frozen=True)
class World:
    channels: list[Channel]
    touches: pd.DataFrame  # user, time, channel
    conversions: pd.DataFrame  # user, time, cause, helper: a second cause, which earns half
    holdouts: pd.DataFrame | None = None  # user, channel, held_out: a test over the whole time

    def truth(self) -> pd.DataFrame:
        """conversion (a row number), channel and credit."""
        halves = self.conversions[["cause", "helper"]].ffill(axis=1).reset_index(names="conversion")
        credit = halves.melt("conversion", value_name="channel").assign(credit=0.5)
        return credit.groupby(["conversion", "channel"], as_index=False)[["credit"]].sum()


class Population:
    def __init__(self, users: int, days: float, seed: int) -> None:
        self.users, self.days = users, days
        self.random = np.random.default_rng(seed)
        self.activity = self.random.gamma(2, 1 / 2, users)

    def vary(self, channels: list[Channel]) -> list[Channel]:
        """Each seed is another market, not just another sample of one."""

        def factor() -> float:
            return float(self.random.lognormal(0, 0.3))

        return [
            replace(
                c, reach=c.reach * factor(), effect=c.effect * factor(), delay=c.delay * factor()
            )
            for c in channels
        ]

    def inclination(self) -> NDArray[np.float64]:
        """Each user's readiness to buy, about 1 on average, and greater for active ones."""
        return np.sqrt(self.activity) * self.random.gamma(2, 1 / 2, self.users)

    def arrivals(self, monthly: ArrayLike) -> pd.DataFrame:
        """Events at random times, at each user's rate for 30 days."""
        counts = self.random.poisson(np.multiply(monthly, self.days / 30), self.users)
        user = np.repeat(np.arange(self.users), counts)
        return pd.DataFrame({"user": user, "time": self.random.uniform(0, self.days, len(user))})

    def touches(self, channels: list[Channel]) -> pd.DataFrame:
        """Active users see more of everything, and each has favourite channels."""
        parts = [
            self.arrivals(c.reach * self.activity * self.random.gamma(3, 1 / 3, self.users)).assign(
                channel=c.name
            )
            for c in channels
        ]
        return pd.concat(parts).sort_values(["user", "time"], ignore_index=True)

    def unprompted(self, monthly: ArrayLike) -> pd.DataFrame:
        """Conversions that need no ad."""
        return self.arrivals(monthly).assign(cause=BASELINE, prompted=np.inf)

    def prompted(
        self, touches: pd.DataFrame, channels: list[Channel], strength: ArrayLike = 1
    ) -> pd.DataFrame:
        """Conversions that touches cause, some time later."""
        of = pd.DataFrame(channels).set_index("name").loc[touches["channel"]]
        works = self.random.random(len(touches)) < of["effect"].to_numpy() * strength
        cause, of = touches[works], of[works]
        delay = self.random.gamma(of["shape"], of["delay"] / of["shape"])
        return cause[["user"]].assign(
            time=cause["time"] + delay, cause=cause["channel"], prompted=cause["time"]
        )

    def purchases(self, *impulses: pd.DataFrame) -> pd.DataFrame:
        """The impulses that end in a conversion: buying uses up whatever earlier ads had begun."""
        every = pd.concat(impulses).sort_values(["user", "time"], ignore_index=True)
        every = every[every["time"] < self.days]
        kept = []
        bought: dict[int, float] = {}
        for user, time, prompted in zip(
            every["user"], every["time"], every["prompted"], strict=True
        ):
            kept.append(prompted > bought.setdefault(user, -1.0))
            if kept[-1]:
                bought[user] = time
        columns = ["user", "time", "cause", "helper"]
        return every.loc[np.array(kept, bool)].reindex(columns=columns).reset_index(drop=True)
