"""Users' pasts as the lift model sees them: an even sample to learn from, and shards to bid on."""

from typing import cast

import pandas as pd

from touchline import clock, sql
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.people import People, Sample
from touchline.bidding.features import SEEN_MICROS, Past
from touchline.pipelines.budget.season import Season
from touchline.pipelines.lake_log import LakeLog
from touchline.tables.sources import USER_TAGS


def to_learn_from(loaded: Season) -> Past:
    """With converters no more common than they are, since it learns their chance."""
    history, (lots, kind) = loaded.history, (loaded.sample.others, loaded.claims.type_name)
    if loaded.sample.buyers != lots:
        history = _history(loaded.source, Sample(lots, lots), kind, history.start, history.end)
    return Past(history, _tags(loaded.source, history))


def to_bid_on(source: LakeLog, shard: Sample, type_name: str, end: int) -> Past:
    history = _history(source, shard, type_name, first_needed(source, end), end)
    return Past(history, _tags(source, history))


def first_needed(source: LakeLog, end: int) -> int:
    """A history looks back from its start for a lookback."""
    return min(end - SEEN_MICROS + source.settings.attribution.reach_micros, end - 1)


def people(history: History) -> People:
    return cast(People, history.source.events.people)


def _history(source: LakeLog, sample: Sample, type_name: str, start: int, end: int) -> History:
    events = source.events(start, end, everyone=True, sample=sample)
    code = events.conversions.code(type_name)
    return History(JourneyRule(events, source.settings), code, start, end)


def _tags(source: LakeLog, history: History) -> pd.DataFrame:
    db, origin = source.db, source.origin
    rows = origin.snapshot.open(origin.lake, USER_TAGS).view(db)
    names = [sql.name(name) for name in sql.columns(db, rows) if name not in USER_TAGS.table.names]
    since = (
        f"timezone({sql.text(source.settings.timezone)}, coalesce(date, '1971-01-01')::TIMESTAMP)"
    )
    tagged = f"""(SELECT user_id, {since} AS timestamp, [{", ".join(names)}]::VARCHAR[] AS tags
        FROM {rows})"""
    standing = (
        f"last_value(tags[{n}] IGNORE NULLS) OVER so_far AS {name}"
        for n, name in enumerate(names, 1)
    )
    located = 'user AS "the user", time AS "since when"'  # no tag has a space in its name
    found = sql.arrow(
        db,
        f"""SELECT {", ".join([located, *standing])}
        FROM {people(history).coded(source.persons(tagged))}
        WINDOW so_far AS (PARTITION BY user ORDER BY time, user_id = person, user_id)
        ORDER BY 1, 2, user_id = person, user_id""",
    )
    return found.to_pandas()


def enrolled(source: LakeLog, history: History) -> pd.DataFrame:
    """The members of each holdout that began within the season's reach."""
    if not source.holdouts:
        return pd.DataFrame(columns=["test"])
    first, last = (sql.local_day(column, source.settings.timezone) for column in ("start", '"end"'))
    rows = sql.frame(
        source.db,
        f"""SELECT user, channel, {first} || ' ' || {last} AS period, bool_or(held_out) AS held_out,
            min(time) AS start, max(epoch_us("end")) AS stop
        FROM {people(history).coded(source.enrolled)}
        WHERE time >= {history.start - clock.MICROS_PER_DAY} AND time < {history.end}
        GROUP BY ALL HAVING bool_or(held_out) = bool_and(held_out) ORDER BY ALL""",
    )
    rows["channel"] = rows["channel"].map(source.channel_names.resolve)
    return rows.assign(test=rows["channel"] + " " + rows["period"])
