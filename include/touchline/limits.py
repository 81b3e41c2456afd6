"""How much of each thing Touchline takes. Past these, a column is nearly always the wrong one."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from touchline.errors import InputError

MISPLACED_ID = "Is an id in that column?"


class Limit(NamedTuple):
    most: int
    what: str
    advice: str = MISPLACED_ID

    def check(self, count: int, example: str = "") -> None:
        if count > self.most:
            such_as = f", such as {example}" * bool(example)
            raise InputError(f"Over the limit of {self.most:,} {self.what}{such_as}. {self.advice}")

    def check_names(self, names: Collection[str | None]) -> None:
        self.check(len(names), ", ".join(repr(name)[:60] for name in islice(names, 3)))


LINE = Limit(1_000_000, "characters in a line", "Does each row have a line of its own?")
COLUMNS = Limit(2000, "columns", "Does each row have a line of its own?")
BAD_ROWS = Limit(1_000_000, "bad rows in a file", "Mend them, or the feed's settings.")
LOGGED_CHANNELS = Limit(100_000, "channel names")
FITTED_CHANNELS = Limit(
    1000, "channels for a data-driven model", "Merge some with `groups` under [channels]."
)
CAMPAIGNS = Limit(500_000, "campaigns among the touches")
TOUCH_TYPES = Limit(1000, "touch types")
CONVERSION_TYPES = Limit(100, "conversion types")
TOUCHES_A_USER = Limit(
    1_000_000,
    "touches of one user",
    "If that id is a robot's or stands for nobody, leave it out with `where` in its feed.",
)
REUSED_TOUCHES = Limit(
    100_000_000,
    "reuses of touches",
    "Turn off reuse_touches, or leave out the robots that convert.",
)
RUNNING_CAMPAIGNS = Limit(5000, "campaigns in a day")
BUCKETS = Limit(50, "buckets in a campaign")
EVENTS = Limit(100, "kinds of event in a campaign")
TAGS = Limit(100, "tags", "Name those to keep in `columns` under [sources.user_tags].")
