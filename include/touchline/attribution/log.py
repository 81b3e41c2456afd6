"""Taking from a log's tables just the events that a span of time needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import clock, sql
from touchline.attribution import arrays, identity, money
from touchline.attribution.arrays import Ints
from touchline.attribution.channels import ChannelNames
from touchline.attribution.events import Conversions, Events, Touches
from touchline.errors import InputError
from touchline.settings import Settings
from touchline.tables.results import DEFAULT_TYPE, NO_CAMPAIGN

ALL_TIME = (0, 2**61)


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
    spellings: Collection[str] = ()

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

    def events(self, start: int, end: int) -> Events:
        """The conversions and refunds in [start, end), with all that their journeys can hold."""
        reach = round(self.settings.attribution.reach_days * clock.MICROS_PER_DAY)
        every = f"({self._people(self.valued)})"
        # A refund can undo a conversion of any age.
        wanted = sql.table(
            self.db,
            f"""SELECT person, time, type, amount, conversion_id, user_id
            FROM {every} WHERE time < {end} AND (time >= {start - reach} OR person IN (
                SELECT person FROM {every} WHERE amount < 0 AND time >= {start} AND time < {end}))
            """,
        )
        people = sql.table(
            self.db,
            f"""SELECT person, (row_number() OVER () - 1)::INTEGER AS user
            FROM (SELECT DISTINCT person FROM {wanted})""",
        )
        conversions = self._conversions(f"{wanted} JOIN {people} USING (person)")
        self.db.execute(f"DROP TABLE {wanted}")
        originals = conversions.original[conversions.time >= start]
        since = int(conversions.time[originals].min(initial=end)) - reach
        touches = self._touches(
            f"({self._people(self._between(since, end))}) JOIN {people} USING (person)"
        )
        return Events(touches, conversions)

    @cached_property
    def _rate(self) -> str:
        priced = [self.conversions, *filter(None, [self.spend])]
        return money.exchange_rate(self.db, priced, self.settings)

    @cached_property
    def _owners(self) -> str | None:
        return identity.owners(self.db, self.identities) if self.identities else None

    def _people(self, events: str) -> str:
        types = {sql.columns(self.db, r)["user_id"] for r in (self.touchpoints, self.conversions)}
        id_type = "VARCHAR" if "VARCHAR" in types else "BIGINT"
        return identity.with_person(events, self._owners, id_type)

    def _between(self, start: int, end: int) -> str:
        if end == ALL_TIME[1]:
            return self.touchpoints
        bounds = f"timestamp >= {sql.instant(start)} AND timestamp < {sql.instant(end)}"
        return f"(FROM {self.touchpoints} WHERE {bounds})"

    def _conversions(self, coded: str) -> Conversions:
        rows = sql.arrow(
            self.db,
            f"""SELECT user, time, type, amount, conversion_id, user_id FROM {coded}
            ORDER BY user, time, type, amount, conversion_id::VARCHAR, user_id::VARCHAR""",
        )
        user, time, value = (rows[name].to_numpy() for name in ("user", "time", "amount"))
        logged = rows.select(["user_id", "conversion_id"])
        return Conversions(user, time, value, *encode(rows["type"]), logged)

    def _touches(self, coded: str) -> Touches:
        labels = [name for name in ("campaign", "touch_type") if name in self.touch_fields]
        rows = sql.arrow(
            self.db, f"SELECT user, time, {', '.join(['channel', *labels])} FROM {coded}"
        )

        def label(name: str, rename: Callable[[str], str], blank: str) -> tuple[Ints, list[str]]:
            if name in labels:
                return encode(rows[name].fill_null(blank), rename)
            return np.zeros(len(rows), np.int8), [blank]

        user, time = rows["user"].to_numpy(), rows["time"].to_numpy()
        channel, channels = encode(rows["channel"], self.channel_names.resolve)
        campaign, campaigns = label("campaign", str, NO_CAMPAIGN)
        kind, kinds = label("touch_type", str.casefold, "click")
        columns = (user, time, channel, campaign, kind)
        order = arrays.sort_order(*columns)
        if channel.min(initial=0) < 0:
            order = order[channel[order] >= 0]
        user, time, channel, campaign, kind = (column[order] for column in columns)
        return Touches(user, time, channel, campaign, kind, channels, campaigns, kinds)


def encode(
    texts: pa.ChunkedArray, rename: Callable[[str], str | None] = str
) -> tuple[Ints, list[str]]:
    """Codes into the sorted new names; -1 for a null or a name that is dropped.

    `rename` meets the most frequent text first.
    """
    coded = pc.dictionary_encode(texts).combine_chunks()
    logged = coded.dictionary.to_pylist()
    index = coded.indices.fill_null(len(logged)).to_numpy()
    counts = np.bincount(index, minlength=len(logged))
    ranked = sorted(zip(-counts, logged, strict=False))
    renamed = {text: rename(text) for _, text in ranked}
    names = sorted({name for name in renamed.values() if name is not None})
    code = {name: n for n, name in enumerate(names)}
    codes = [code.get(renamed[text] or "", -1) for text in logged]
    return np.array([*codes, -1], np.min_scalar_type(-len(names) - 1))[index], names


def conversions_among(db: sql.Connection, converting: str, touchpoints: str) -> str:
    """A log's own conversions, from its `converting` rows, shaped like the conversions source."""
    rows, zeros = sql.row(
        db, f"SELECT count(*), count(*) FILTER (conversion IS NULL AND value = 0) FROM {converting}"
    )
    if rows / 2 < zeros < rows and (rows,) == sql.row(db, f"SELECT count(*) FROM {touchpoints}"):
        raise InputError(
            "Every touch has a value and most are 0, which could mean no conversion or a free one. "
            "Add a `conversion` column, or leave `value` empty where nothing converted."
        )
    return sql.view(
        db,
        f"""SELECT user_id, timestamp, value, currency, event_id AS conversion_id, conversion_type
        FROM {converting}""",
    )
