"""A run's touches and conversions in the lake, and how an engine goes through many of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property, partial
from typing import Any

from touchline import clock, sql
from touchline.attribution.events import FATIGUE_MICROS
from touchline.attribution.experiments import first_start
from touchline.attribution.log import Log, as_conversions
from touchline.attribution.people import EVERYONE, LOTS, Sample
from touchline.attribution.refusals import refuse_zeros_for_all
from touchline.engine import Engine
from touchline.errors import InputError
from touchline.lake import Lake, Stored
from touchline.lake.marker import Marker
from touchline.pipelines.snapshot import Snapshot
from touchline.settings import Settings
from touchline.storage import Place
from touchline.tables.source import Source
from touchline.tables.sources import ACTIVITY, CONVERSIONS, CONVERTS, DAILY_SOURCES, TOUCHPOINTS

# Of the touches that a fit may take. A converter's cost it more than another's.
BUYERS_SHARE, OTHERS_SHARE = 0.25, 0.5
NEEDED = "user_id|timestamp|channel|campaign|touch_type|lot"


@dataclass(frozen=True)
class Origin:
    """All that it takes to open the log, here or on a worker."""

    lake: Lake
    snapshot: Snapshot
    settings: Settings
    span: tuple[int, int]
    sifted: Mapping[str, list[Place]] = field(default_factory=dict)  # in place of a source

    def open(self, db: sql.Connection) -> LakeLog:
        manifest = self.snapshot.manifest(self.lake)
        used = [s for s in DAILY_SOURCES if s is TOUCHPOINTS or manifest.uses(s.name)]
        stored = {source: self.snapshot.open(self.lake, source) for source in used}
        rows: dict[str, Any] = {source.name: own.view(db) for source, own in stored.items()}
        rows.setdefault("conversions", _own_conversions(rows["touchpoints"]))
        rows |= {name: sql.parquet(files) for name, files in self.sifted.items()}
        return LakeLog(
            db,
            self.settings,
            touch_fields={name for record in manifest.of("touchpoints") for name in record.fields},
            spellings=manifest.spellings(),
            span=self.span,
            origin=self,
            stored=stored,
            **rows,
        )


@dataclass(frozen=True, kw_only=True)
class LakeLog(Log):
    """It travels to a worker as its origin."""

    origin: Origin
    stored: Mapping[Source, Stored]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.origin.lake.connection_for, (self.origin.open,)

    @cached_property
    def begins(self) -> int:
        def first(stored: Stored, condition: str = "true") -> int:
            query = f"SELECT epoch_us(min(timestamp)) FROM {{}} WHERE {condition}".format
            times = (sql.row(self.db, query(stored.on([day]).view(self.db))) for day in stored.days)
            return next((time for (time,) in times if time), 0)

        touches, own = self.stored[TOUCHPOINTS], self.stored.get(CONVERSIONS)
        return max(first(touches), first(own) if own else first(touches, CONVERTS))

    @property
    def margin(self) -> int:
        """How long before a window its journeys and fits look."""
        return self.settings.attribution.reach_micros + FATIGUE_MICROS

    def first_day_read(self, start: int) -> date:
        """In UTC, for a window from `start`."""
        return _instants(start - self.margin, start)[0].date()

    def touches(self, start: int, end: int) -> int:
        """How many bear on the window."""
        span = _instants(start - self.margin, end)
        return sql.count(self.db, self.stored[TOUCHPOINTS].between(self.db, *span))

    def others(self, start: int, end: int) -> range:
        """The lots from which a fit on the window takes people who do not convert."""
        touches, most = self.touches(start, end), self.settings.touches_to_fit
        return LOTS if touches <= most else _lots(OTHERS_SHARE * most / touches)

    def sample(self, start: int, end: int, type_name: str) -> Sample:
        """Those whom a fit on the window learns from. It follows from the window's rows alone."""
        if (others := self.others(start, end)) == LOTS:
            return EVERYONE
        since = start - self.settings.attribution.reach_micros
        buyers = self.bought(since, end, Sample(type=type_name))
        touched = self.persons(self.between(self.touchpoints, start - self.margin, end))
        theirs = sql.count(self.db, f"{touched} SEMI JOIN {buyers} USING (person)")
        lots = _lots(BUYERS_SHARE * self.settings.touches_to_fit / max(theirs, 1))
        return Sample(lots, min(lots, others, key=len), type_name)

    @contextmanager
    def narrowed(
        self, engine: Engine, start: int, end: int, fit_start: int | None
    ) -> Iterator[LakeLog]:
        """Where that saves work: the log with only the people whom the conversions of
        [start, end) need, and those whom a fit from `fit_start` and its tests do."""
        since = start if fit_start is None else min(fit_start, first_start(self, start, end))
        kept_from = Marker.read(self.origin.lake.root).kept_from
        if kept_from and self.first_day_read(since) < kept_from:
            raise InputError(
                "A holdout or lift test that counts for these days rests on logs from before "
                f"{kept_from}, which have expired. Shorten test_days, or take the test out."
            )
        others = range(0) if fit_start is None else self.others(fit_start, end)
        narrow = self
        with engine.scratch() as folder:
            if others != LOTS and self.touches(since, end) > engine.shard_rows:
                narrow = self._sifted(engine, folder, start, end, since, others)
            if CONVERSIONS not in self.stored:
                touches = self.stored[TOUCHPOINTS].between(self.db, *_instants(*self.span))
                refuse_zeros_for_all(self.db, self.between(narrow.conversions, *self.span), touches)
            yield narrow

    def _sifted(
        self, engine: Engine, folder: Place, start: int, end: int, since: int, others: range
    ) -> LakeLog:
        reach, narrow = self.settings.attribution.reach_micros, self

        def sift(name: str, source: Source, first: int, work: Any) -> LakeLog:
            stored = self.stored[source].around(*_instants(first, end))
            sizes = self.origin.lake.sizes(stored, engine.shard_rows)
            parts = [
                (stored.among(files), folder / f"{name}-{first}-{n}.parquet")
                for n, files in enumerate(engine.groups(sizes) or [[]])
            ]
            sifted = {**narrow.origin.sifted, name: list(engine.each(work, parts))}
            return replace(self.origin, sifted=sifted).open(self.db)

        def refunded() -> str:
            return f"(SELECT person FROM {narrow.bought(start, end)} WHERE amount < 0)"

        if CONVERSIONS not in self.stored:
            narrow = sift("conversions", TOUCHPOINTS, since - self.margin, self._converting)
        oldest = since
        if sql.count(self.db, refunded()):
            if CONVERSIONS not in self.stored:
                narrow = sift("conversions", TOUCHPOINTS, 0, self._converting)
            theirs = f"{narrow.bought(0, end)} WHERE person IN {refunded()}"
            oldest = min(since, sql.row(self.db, f"SELECT min(time) FROM {theirs}")[0])
        sql.save(
            self.db,
            f"SELECT DISTINCT person FROM {narrow.bought(since - reach, end)}",
            buyers := folder / "buyers.parquet",
        )
        keep = partial(self._of_people, buyers, others)
        narrow = sift("touchpoints", TOUCHPOINTS, oldest - self.margin, keep)
        if others and ACTIVITY in self.stored:
            narrow = sift("activity", ACTIVITY, since - reach, keep)
        return narrow

    def _converting(self, part: tuple[Stored, Place]) -> Place:
        stored, path = part
        sql.save(self.db, f"FROM {_own_conversions(stored.view(self.db))}", path)
        return path

    def _of_people(self, buyers: Place, others: range, part: tuple[Stored, Place]) -> Place:
        stored, path = part
        query = f"""SELECT COLUMNS('^({NEEDED})$') FROM {self.persons(stored.view(self.db))}
            WHERE lot < {others.stop} OR person IN (FROM {sql.parquet([buyers])}) ORDER BY lot"""
        sql.save(self.db, query, path)
        return path

    def shards(self, engine: Engine, start: int, end: int) -> list[Sample]:
        touches = sql.count(self.db, self.between(self.touchpoints, start - self.margin, end))
        return [Sample(lots, lots) for lots in engine.ranges(touches, len(LOTS))]


def _own_conversions(touchpoints: str) -> str:
    return as_conversions(f"(FROM {touchpoints} WHERE {CONVERTS})")


def _lots(share: float) -> range:
    return LOTS[: max(int(share * len(LOTS)), 1)]


def _instants(start: int, end: int) -> tuple[datetime, datetime]:
    return clock.EPOCH + max(start, 0) * clock.MICROSECOND, clock.EPOCH + end * clock.MICROSECOND
