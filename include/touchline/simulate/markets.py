"""Markets of different form. Each has a large channel that does nothing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from touchline.errors import unknown
from touchline.simulate.world import Channel, Population, World
from touchline.tables.sources import BASELINE

CHANNELS = [
    Channel("display", 2.0, 0, 1, price=0.05, touch_type="view"),
    Channel("social", 0.9, 0.012, 3, 1.5, price=0.4),
    Channel("search", 0.6, 0.04, 0.5, 0.7, price=1.1),
    Channel("email", 0.6, 0.016, 1, price=0.1),
    Channel("video", 0.6, 0.014, 6, 2, price=0.7, touch_type="view"),
    Channel("affiliate", 0.25, 0.02, 1.5, price=0.9),
]
MONTHLY_BASELINE = 0.04


def additive(people: Population) -> World:
    """Each touch adds its own chance of a conversion, which fades."""
    channels = people.vary(CHANNELS)
    touches = people.touches(channels)
    anyway = people.unprompted(MONTHLY_BASELINE * people.random.gamma(2, 1 / 2, people.users))
    return World(channels, touches, people.purchases(anyway, people.prompted(touches, channels)))


def funnel(people: Population) -> World:
    """The rate of buying is baseline x (1 + awareness) x (1 + intent), and more where both meet.

    Social and video build awareness, which fades slowly; the others build intent, which is brief.
    """
    channels = [replace(c, shape=1, effect=c.effect / 2) for c in people.vary(CHANNELS)]
    touches = people.touches(channels)
    keen = people.random.gamma(2, 1 / 2, people.users)
    alone = people.prompted(touches, channels, keen[touches["user"]])

    # Multiplied out, that rate has one more term for each pair of an upper and a lower touch.
    described = touches.join(pd.DataFrame(channels).set_index("name"), on="channel")
    upper = described["channel"].isin(["social", "video"])
    pairs = described[upper].merge(described[~upper], on="user", suffixes=("_upper", "_lower"))
    met = pairs[["time_upper", "time_lower"]].max(axis=1)
    rate, fading = pd.Series(1.0, pairs.index), pd.Series(0.0, pairs.index)
    for side in ("upper", "lower"):
        effect, delay, time = (pairs[f"{name}_{side}"] for name in ("effect", "delay", "time"))
        rate, fading = rate * effect / delay * np.exp((time - met) / delay), fading + 1 / delay
    synergy = people.random.uniform(1.5, 3)
    expected = synergy * keen[pairs["user"]] * rate / fading / (MONTHLY_BASELINE / 30)
    together = pd.DataFrame(
        {
            "user": pairs["user"],
            "time": met + people.random.exponential(1 / fading),
            "cause": pairs["channel_lower"],
            "helper": pairs["channel_upper"],
            "prompted": pairs[["time_upper", "time_lower"]].min(axis=1),
        }
    )[people.random.random(len(pairs)) < -np.expm1(-expected)]
    anyway = people.unprompted(MONTHLY_BASELINE * keen)
    return World(channels, touches, people.purchases(anyway, alone, together))


def fatigue(people: Population) -> World:
    """Ads come thick and wear out. People browse and buy by the week and the hour, and those who
    see more also buy more."""
    channels = [replace(c, reach=4 * c.reach) for c in people.vary(CHANNELS)]
    weeks = {
        name: people.random.uniform(0.3, 1, 7) for name in ("buying", *(c.name for c in channels))
    }

    def in_season(events: pd.DataFrame, week: str) -> pd.DataFrame:
        time = events["time"].to_numpy()
        evening = 0.6 + 0.4 * np.cos(2 * np.pi * (time - 0.8))
        chance = weeks[week][time.astype(int) % 7] / weeks[week].max() * evening
        return events[people.random.random(len(events)) < chance]

    parts = [
        in_season(part, str(name)) for name, part in people.touches(channels).groupby("channel")
    ]
    touches = pd.concat(parts).sort_values(["user", "time"], ignore_index=True)
    # Each earlier touch of the channel leaves some tiredness, which passes in about ten days.
    growth = np.exp(touches["time"] / 10)
    tiredness = growth.groupby([touches["user"], touches["channel"]]).cumsum() / growth - 1
    wear = touches["channel"].map({c.name: people.random.uniform(0.3, 1.5) for c in channels})
    impulses = [
        people.unprompted(2.5 * MONTHLY_BASELINE * people.inclination()),
        people.prompted(touches, channels, 2.5 / (1 + wear * tiredness).to_numpy()),
    ]
    return World(
        channels, touches, people.purchases(*(in_season(each, "buying") for each in impulses))
    )


def visits(people: Population) -> World:
    """Only visits to the site are logged, and every purchase is made in one.

    An ad can bring a visit that would not have come, make that visit likelier to end in a purchase,
    or do so for a later one. No log shows the first. Brand search only intercepts.
    """
    clicked = people.vary([replace(c, touch_type="click") for c in CHANNELS if c.effect])
    free_riders = [
        Channel("brand_search", 1.5, 0, 1, price=0.3),
        Channel("direct", 2, 0, 1),
        Channel("organic", 1, 0, 1),
    ]
    channels = clicked + people.vary(free_riders)
    touches = people.touches(channels).reset_index(names="visit")
    described = touches.join(pd.DataFrame(channels).set_index("name"), on="channel")

    brought = touches["channel"].map({c.name: people.random.uniform(0.3, 0.9) for c in clicked})
    ordinary = touches.assign(
        chance=0.015 * people.inclination()[touches["user"]],
        cause=touches["channel"].where(people.random.random(len(touches)) < brought, BASELINE),
        prompted=np.inf,
    )
    pairs = touches.merge(described[described["effect"] > 0], on="user", suffixes=("", "_ad"))
    pairs = pairs[pairs["visit_ad"] <= pairs["visit"]]
    carried = 0.5 * np.exp((pairs["time_ad"] - pairs["time"]) / (2 * pairs["delay"]))
    persuaded = pairs.assign(
        chance=pairs["effect"] * carried.mask(pairs["visit_ad"] == pairs["visit"], 1),
        cause=pairs["channel_ad"],
        prompted=pairs["time_ad"],
    )
    won = [rows[people.random.random(len(rows)) < rows["chance"]] for rows in (ordinary, persuaded)]
    return World(channels, touches, people.purchases(pd.concat(won).drop_duplicates("visit")))


def retargeting(people: Population, held_out_share: float = 0) -> World:
    """People fall into spells of shopping, in which many buy anyway. Retargeting chases them."""
    *channels, chaser = people.vary(
        [*CHANNELS, Channel("retargeting", 1, 0.004, 1, price=0.3, touch_type="view")]
    )
    touches = people.touches(channels)
    spells = people.arrivals(0.2 * people.activity)
    spells["length"] = people.random.exponential(people.random.uniform(3, 6), len(spells))
    buys = people.random.random(len(spells)) < people.random.uniform(0.15, 0.3)
    shoppers = spells[buys].assign(
        time=spells["time"] + spells["length"], cause=BASELINE, prompted=np.inf
    )

    # The ads stop at a purchase; otherwise they run on for a week.
    spells["length"] += 7 * ~buys
    ads_a_spell = people.random.poisson(0.6 * chaser.reach * spells["length"])
    shown = spells.loc[spells.index.repeat(ads_a_spell)]
    when = shown["time"] + shown["length"] * people.random.random(len(shown))
    chased = shown[["user"]].assign(time=when, channel=chaser.name)
    held_out = people.random.random(people.users) < held_out_share
    chased = chased[(chased["time"] < people.days) & ~held_out[chased["user"]]]

    channels.append(chaser)
    touches = pd.concat([touches, chased]).sort_values(["user", "time"], ignore_index=True)
    anyway = people.unprompted(MONTHLY_BASELINE / 2 * people.inclination())
    conversions = people.purchases(anyway, shoppers, people.prompted(touches, channels))
    # As a retargeter would, the test lists everyone whom it chased or would have.
    listed = np.unique(spells["user"])
    holdouts = pd.DataFrame({"user": listed, "channel": chaser.name, "held_out": held_out[listed]})
    return World(channels, touches, conversions, holdouts if held_out_share else None)


MARKETS: dict[str, Callable[[Population], World]] = {
    "additive": additive,
    "funnel": funnel,
    "fatigue": fatigue,
    "visits": visits,
    "retargeting": retargeting,
    "retargeting_holdout": partial(retargeting, held_out_share=0.3),
}


def simulate_market(name: str, users: int, days: float, seed: int) -> World:
    if name not in MARKETS:
        raise unknown("market", name, MARKETS)
    return MARKETS[name](Population(users, days, seed))
