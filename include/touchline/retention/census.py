"""A day's census: settling what all its shards must share, and then scanning them."""

from collections.abc import Iterable
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np

from touchline import clock, sql
from touchline.arrays import Ints
from touchline.retention.fingerprints import NOBODY
from touchline.retention.kinds import Kinds, Spellings
from touchline.retention.scan import Census, Scan
from touchline.retention.state import HISTORY_DAYS, Day
from touchline.retention.tags import ACTIVITY_LEVEL, LEVELS, namings
from touchline.retention.users import Users
from touchline.storage import Place
from touchline.tables.campaigns import WHOLE


def take_census(
    users: Users,
    day: date,
    folder: Place,
    *,
    until: datetime | None = None,
    bystanders: Ints = NOBODY,
    idle: Iterable[str] = (),
    spelled: Spellings | None = None,
) -> Census:
    """Set aside in `folder` those exposed on the day before `until`, and the `bystanders`."""
    logs, zone = users.logs, users.logs.settings.timezone
    span = clock.day_start(day, zone), until or clock.day_end(day, zone)
    logged = f"SELECT DISTINCT campaign, bucket, event FROM {logs.events(*span)} ORDER BY ALL"
    kinds = Kinds(sql.arrow(logs.db, logged), logs.declared(), spelled or {}, idle)
    tags = namings(logs.db, logs.tags(), day, logs.settings.retention)
    labels = {WHOLE: [WHOLE]} | {tag: naming.labels for tag, naming in tags.items()}
    if logs.tracks_use:
        labels.setdefault(ACTIVITY_LEVEL, LEVELS)
    ends = clock.cutoffs(day, zone)
    earlier = (day - n * clock.DAY for n in range(1, HISTORY_DAYS + 1))
    outline = Day(
        date=day,
        cutoffs=np.array(list(map(clock.micros, ends))),
        hours=np.array([*(end.astimezone(ZoneInfo(zone)).hour for end in ends[:-1]), 24]),
        segments=[(tag, value) for tag, values in labels.items() for value in values],
        active_before=np.array([users.active_users.get(d, np.nan) for d in earlier], float),
    )
    return Scan(users, outline, span, kinds, tags, bystanders, folder).census()
