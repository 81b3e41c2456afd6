"""Taking from a log's tables just the events that a span of time needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from touchline import arrays, clock, identity, limits, sql
from touchline.arrays import Ints
from touchline.attribution import money
from touchline.attribution.channels import ChannelNames
from touchline.attribution.events import FATIGUE_MICROS, Conversions, Events, Listed, Touches
from touchline.attribution.people import EVERYONE, LOT, LOTS, People, Sample
from touchline.attribution.refusals import refuse_orders_without_times, refuse_robots
from touchline.labels import Labels, encode
from touchline.settings import Settings
from touchline.tables.results import DEFAULT_TYPE, NO_CAMPAIGN

ALL_TIME = (0, 2**61)
MOST_NAMES = {
    "channel": limits.LOGGED_CHANNELS,
    "campaign": limits.CAMPAIGNS,
    "touch_type": limits.TOUCH_TYPES,
}


@dataclass(frozen=True)
class Log:
    """Relations in `db`, each with its source's fields."""

    db: sql.Connection
    settings: Settings
    touchpoints: str
    touch_fields: Collection[str]  # the columns of `touchpoints` that are worth reading
    conversions: str
    identities: str | None = None
    spend: str | None = None
    holdouts: str | None = None
    lift_tests: str | None = None
    activity: str | None = None
    spellings: Collection[str] = ()
    span: tuple[int, int] = ALL_TIME  # of the conversions whose currencies must agree

    @cached_property
    def channel_names(self) -> ChannelNames:
        return ChannelNames(self.settings.channels, self.spellings)

    @cached_property
    def valued(self) -> str:
        """The conversions, with `amount` in the reporting currency, and `type`."""
        return sql.view(
            self.db,
            f"""SELECT *, coalesce(value, 0) * {self._rate} AS amount,
                coalesce(lower(conversion_type), '{DEFAULT_TYPE}') AS type
            FROM {self.conversions}""",
        )

    def costs(self, where: str) -> pa.Table:
        """Spend by date, channel and campaign, after the channel rules."""
        assert self.spend
        rows = sql.arrow(
            self.db,
            f"""SELECT date, channel, coalesce(campaign, '{NO_CAMPAIGN}') AS campaign,
                cost * {self._rate} AS cost
            FROM {self.spend} WHERE {where} ORDER BY ALL""",
        )
        channel, names = encode(rows["channel"], self.channel_names.resolve)
        named = pa.array(names, pa.string()).take(pa.array(channel, mask=channel < 0))
        return rows.set_column(1, "channel", named).filter(channel >= 0)

    @cached_property
    def begins(self) -> int:
        """From when the log has both touches and conversions."""
        sources = (self.touchpoints, self.conversions)
        return max(
            sql.row(self.db, f"SELECT epoch_us(min(timestamp)) FROM {r}")[0] or 0 for r in sources
        )

    @cached_property
    def enrolled(self) -> str:
        """The holdouts, with `person`, and with their start as `time`."""
        return self.persons(f"(SELECT *, start AS timestamp FROM {self.holdouts})")

    def events(
        self, start: int, end: int, everyone: bool = False, sample: Sample = EVERYONE
    ) -> Events:
        """The conversions and refunds in [start, end), with all that their journeys can hold.

        Rules need no more, and converters are few. Models that learn need `everyone`.
        """
        reach = self.settings.attribution.reach_micros
        wanted = sql.table(self.db, f"FROM {self.bought(start - reach, end, sample)}")
        refunded = f"(SELECT person FROM {wanted} WHERE amount < 0 AND time >= {start})"
        margin, oldest = reach + FATIGUE_MICROS, start
        if sql.count(self.db, refunded):  # a refund can undo a conversion of any age
            older = self.bought(0, max(start - reach, 0))
            self.db.execute(f"INSERT INTO {wanted} FROM {older} WHERE person IN {refunded}")
            linked = self._conversions(People.among(self.db, wanted).coded(wanted))
            oldest = int(linked.time[linked.original[linked.time >= start]].min(initial=start))
        buyer = f"person IN (SELECT person FROM {wanted})"

        def drawn(rows: str) -> str:
            rows = among(rows, sample.buyers)
            if sample.others == sample.buyers:
                return rows
            return f"(FROM {rows} WHERE lot < {sample.others.stop} OR {buyer})"

        touched = drawn(self.persons(self.between(self.touchpoints, oldest - margin, end)))
        listing = self._listing(start - reach, end, drawn) if everyone else None
        if everyone and oldest < start:  # only the refunded need their old touches
            touched = f"(FROM {touched} WHERE time >= {start - margin} OR {buyer})"
        people = People.among(
            self.db, wanted, *filter(None, [touched if everyone else None, listing])
        )
        conversions, listed, weight = self._conversions(people.coded(wanted)), None, None
        if listing:
            rows = sql.arrow(self.db, f"SELECT user, since, until FROM {people.coded(listing)}")
            listed = Listed(*(column.to_numpy() for column in rows.columns))
            self.db.execute(f"DROP TABLE {listing}")
        if sample.others != sample.buyers:
            weight = np.full(people.count, len(sample.buyers) / len(sample.others))
            weight[conversions.user] = 1
        touches = self._touches(people.coded(touched))
        self.db.execute(f"DROP TABLE {wanted}")
        refuse_robots(touches, people)
        refuse_orders_without_times(touches, conversions, self.settings.timezone)
        return Events(
            touches, conversions, people.count, people, listed, None, weight, sample.scale
        )

    def bought(self, start: int, end: int, sample: Sample = EVERYONE) -> str:
        """The conversions and refunds of a sample's buyers."""
        rows = among(self.persons(self.between(self.valued, start, end)), sample.buyers)
        if sample.type:
            theirs = f"type = {sql.text(sample.type)} OR amount < 0"
            rows = f"(FROM {rows} QUALIFY bool_or({theirs}) OVER (PARTITION BY person))"
        return f"(SELECT person, time, type, amount, conversion_id, user_id FROM {rows})"

    def _listing(self, start: int, end: int, drawn: Callable[[str], str]) -> str | None:
        spans = []
        if self.activity:
            active = drawn(self.persons(self.between(self.activity, start, end)))
            day = f"time - time % {clock.MICROS_PER_DAY}"
            spans.append(f"SELECT DISTINCT person, {day} AS since, since AS until FROM {active}")
        if self.holdouts:
            enrolled = drawn(self.enrolled)
            spans.append(f'SELECT person, time AS since, epoch_us("end") AS until FROM {enrolled}')
        return sql.table(self.db, " UNION ALL ".join(spans)) if spans else None

    @cached_property
    def _rate(self) -> str:
        priced = [self.between(self.conversions, *self.span), *filter(None, [self.spend])]
        return money.exchange_rate(self.db, priced, self.settings)

    @cached_property
    def _owners(self) -> str | None:
        return identity.owners(self.db, self.identities) if self.identities else None

    def persons(self, events: str) -> str:
        sources = filter(None, (self.touchpoints, self.conversions, self.holdouts, self.activity))
        types = {sql.columns(self.db, rows)["user_id"] for rows in sources}
        id_type = "VARCHAR" if "VARCHAR" in types else "BIGINT"
        rows = f"({identity.with_person(events, self._owners, id_type)})"
        # Where the lot is stored, a shard need not read the others' rows.
        return (
            rows
            if "lot" in sql.columns(self.db, events)
            else f"(SELECT *, {LOT} AS lot FROM {rows})"
        )

    def between(self, events: str, start: int, end: int) -> str:
        if end == ALL_TIME[1]:
            return events
        bounds = f"timestamp >= {sql.instant(start)} AND timestamp < {sql.instant(end)}"
        if "utc_date" in sql.columns(self.db, events):  # so that no other day's file is opened
            first, last = (clock.EPOCH + time * clock.MICROSECOND for time in (start, end))
            bounds += f" AND utc_date BETWEEN '{first.date()}' AND '{last.date()}'"
        return f"(FROM {events} WHERE {bounds})"

    def _conversions(self, coded: str) -> Conversions:
        rows = sql.arrow(
            self.db,
            f"""SELECT user, time, amount, type, conversion_id, user_id,
                (hash(conversion_id::VARCHAR, user_id::VARCHAR) >> 1)::BIGINT AS tie
            FROM {coded}""",
        )
        user, time, value, tie = (rows[n].to_numpy() for n in ("user", "time", "amount", "tie"))
        type_, types = encode(rows["type"], limit=limits.CONVERSION_TYPES)
        order = arrays.sort_order(user, time, type_, value, tie)
        logged = rows.select(["user_id", "conversion_id"]).take(order)
        count = np.ones(len(order))
        return Conversions(
            user[order], time[order], value[order], count, type_[order], types, logged
        )

    def _touches(self, coded: str) -> Touches:
        optional = [name for name in ("campaign", "touch_type") if name in self.touch_fields]
        labels = {name: Labels(MOST_NAMES[name]) for name in ("channel", *optional)}
        users, times = bytearray(), bytearray()  # which grow in place
        query = self.db.sql(f"SELECT user, time, {', '.join(labels)} FROM {coded}")
        for batch in query.to_arrow_reader(arrays.CACHED_ROWS):
            users += batch["user"].to_numpy().data
            times += batch["time"].to_numpy().data
            for name, column in labels.items():
                column.add(batch[name])
        columns: list[Ints] = [np.frombuffer(users, np.int32), np.frombuffer(times, np.int64)]
        del users, times

        names = []
        for name, rename, blank in (
            ("channel", self.channel_names.resolve, None),
            ("campaign", str, NO_CAMPAIGN),
            ("touch_type", str.casefold, "click"),
        ):
            absent = np.zeros(len(columns[0]), np.int8), [str(blank)]
            codes, named = labels.pop(name).coded(rename, blank) if name in labels else absent
            columns.append(codes)
            names.append(named)
        order = arrays.sort_order(*columns)
        if columns[2].min(initial=0) < 0:
            order = order[columns[2][order] >= 0]
        for n in range(len(columns)):  # one at a time, which halves the memory
            columns[n] = arrays.reordered(columns[n], order)
        return Touches(*columns, *names)  # type: ignore[arg-type]


def among(persons: str, lots: range) -> str:
    if lots == LOTS:
        return persons
    return f"(FROM {persons} WHERE lot >= {lots.start} AND lot < {lots.stop})"


def as_conversions(converting: str) -> str:
    """A log's own converting rows, shaped like the conversions source."""
    return f"(SELECT *, event_id AS conversion_id FROM {converting})"
