"""Markets in which the returns to spend, and each user's lift, are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from touchline.simulate.exports import as_logs
from touchline.simulate.markets import CHANNELS, MONTHLY_BASELINE
from touchline.simulate.world import Channel, Population, World

START = pd.Timestamp("2026-01-01T00:00Z")
VALUE = np.exp(4.2 + 0.6**2 / 2)  # of the mean order in `as_logs`


@dataclass
class Spending:
    """Budgets move from week to week, and follow demand. More spend buys dearer, duller touches.

    Neither happens as the power law that Touchline fits.
    """

    users: int = 200_000
    days: int = 91
    seed: int = 0
    swing: float = 0.3  # of log spend, beyond what demand explains

    def __post_init__(self):
        self.people = Population(self.users, self.days, self.seed)
        random, count = self.people.random, len(CHANNELS)
        self.channels = [
            replace(c, price=c.price * random.lognormal(0, 0.3)) for c in self.people.vary(CHANNELS)
        ]
        self.usual = np.array([c.reach * c.price * self.users / 30 for c in self.channels])[:, None]
        self.crowding, self.dulling = random.uniform([[0.2], [0]], [[1.6], [0.25]], (2, count))[
            ..., None
        ]
        day = np.arange(self.days)
        wave = np.sin(2 * np.pi * (day / random.uniform(50, 120) + random.random()))
        self.demand = np.exp(
            random.normal(0, 0.12, 7)[day % 7] + 0.15 * wave + random.normal(0, 0.05, self.days)
        )
        weekly = random.normal(0, self.swing, (count, self.days // 7 + 1))[:, day // 7]
        daily = random.normal(0, self.swing / 3, (count, self.days))
        self.spend = (
            self.usual * self.demand ** random.uniform(0, 1.5, (count, 1)) * np.exp(weekly + daily)
        )

    def _bought(self, spend):
        """[channel, day]: the touches, and the strength of each."""
        size, price = spend / self.usual, np.array([[c.price] for c in self.channels])
        touches = self.usual / price * np.expm1(-self.crowding * size) / np.expm1(-self.crowding)
        return touches, self.demand * (1 + self.dulling) / (1 + self.dulling * size)

    def logs(self):
        people, random = self.people, self.people.random
        counts, strength = self._bought(self.spend)
        channel, day = np.unravel_index(
            np.arange(counts.size).repeat(random.poisson(counts).ravel()), counts.shape
        )
        user = random.choice(self.users, len(day), p=people.activity / people.activity.sum())
        names = np.array([c.name for c in self.channels])
        touches = pd.DataFrame(
            {"user": user, "time": day + random.random(len(day)), "channel": names[channel]}
        )
        anyway = people.unprompted(MONTHLY_BASELINE * self.demand.max() * people.inclination())
        anyway = anyway[
            random.random(len(anyway)) < self.demand[anyway["time"].astype(int)] / self.demand.max()
        ]
        bought = people.purchases(
            anyway, people.prompted(touches, self.channels, strength[channel, day])
        )
        logs = as_logs(World(self.channels, touches, bought), START, self.seed)
        dates = pd.date_range(START.date(), periods=self.days).date
        spend = pd.DataFrame(self.spend.T.round(2), pd.Index(dates, name="date"), names)
        logs["spend"] = spend.reset_index().melt("date", var_name="channel", value_name="cost")
        return logs | {"touchpoints": logs["touchpoints"].drop(columns="campaign")}

    @property
    def current(self):
        return self.spend[:, -28:].sum(axis=1) / 4

    def value(self, budget):
        """What a week like the last four brings, with each channel's spend scaled to the budget."""
        touches, strength = self._bought(self.spend * (budget / self.current)[:, None])
        return (
            VALUE
            * np.array([c.effect for c in self.channels])
            @ (touches * strength)[:, -28:].sum(axis=1)
            / 4
        )

    def share_of_best(self, plan, change):
        """Of the gain over current spend."""
        now, usual = self.current, self.value(self.current)
        best = minimize(
            lambda size: -self.value(size * now) / usual,
            np.ones(len(now)),
            bounds=[(1 / (1 + change), 1 + change)] * len(now),
            constraints={"type": "eq", "fun": lambda size: size @ now / now.sum() - 1},
            tol=1e-10,
        )
        budget = np.array([plan[c.name] for c in self.channels])
        return (self.value(budget) - usual) / (-best.fun * usual - usual)


@dataclass
class Auction:
    """Loyal customers buy anyway, ads sway the undecided, and strangers do little either way."""

    users: int = 100_000
    days: int = 60
    seed: int = 0
    held_out_share: float = 0

    def __post_init__(self):
        self.people = Population(self.users, self.days, self.seed)
        random = self.people.random
        self.kind = random.choice(3, self.users, p=[0.2, 0.3, 0.5])
        self.monthly = np.array([0.5, 0.1, 0.03])[self.kind] * random.gamma(4, 1 / 4, self.users)
        self.strength = np.array([0.4, 2.4, 0.4])[self.kind] * random.gamma(4, 1 / 4, self.users)
        self.channel = Channel("display", 3, 0.015, 1, price=0.1, touch_type="view")

    def logs(self):
        people, random = self.people, self.people.random
        touches, held_out = (
            people.touches([self.channel]),
            random.random(self.users) < self.held_out_share,
        )
        touches = touches[~held_out[touches["user"]]].reset_index(drop=True)
        prompted = people.prompted(touches, [self.channel], self.strength[touches["user"]])
        arms = pd.DataFrame({"user": range(self.users), "channel": "display", "held_out": held_out})
        bought = people.purchases(people.unprompted(self.monthly), prompted)
        logs = as_logs(
            World([self.channel], touches, bought, arms if held_out.any() else None),
            START,
            self.seed,
        )
        # The tag is wrong for a fifth of the users.
        tag = np.where(random.random(self.users) < 0.3, random.permutation(self.kind), self.kind)
        tiers = {
            "user_id": [f"u{n}" for n in range(self.users)],
            "tier": np.array(["gold", "silver", "none"])[tag],
        }
        return logs | {"user_tags": pd.DataFrame(tiers)}

    def outcome(self, bids):
        """One second-price auction for each user, with bids scaled to spend a fifth of all prices.

        Returns the conversions that the impressions cause, and those that last touch gives them.
        """
        bids = bids[bids.index.str.startswith("u")]
        user = bids.index.str[1:].astype(int).to_numpy()
        price = np.random.default_rng(self.seed).lognormal(0, 0.5, self.users)[user]
        order = np.argsort(-bids.to_numpy() / price, kind="stable")
        won = user[order[price[order].cumsum() <= price.sum() / 5]]
        caused = self.channel.effect * self.strength[won].sum()
        return caused, caused - np.expm1(-self.monthly[won] * 7 / 30).sum()
