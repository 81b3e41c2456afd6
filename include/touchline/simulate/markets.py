"""Markets of different form. Each has a large channel that does nothing."""

from collections.abc import Callable

from touchline.errors import unknown
from touchline.simulate.world import Channel, Population, World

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


MARKETS: dict[str, Callable[[Population], World]] = {"additive": additive}


def simulate_market(name: str, users: int, days: float, seed: int) -> World:
    if name not in MARKETS:
        raise unknown("market", name, MARKETS)
    return MARKETS[name](Population(users, days, seed))
