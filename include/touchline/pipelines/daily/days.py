"""All that each day's results follow from, read a stretch of days at a time."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from touchline import clock, sql
from touchline.attribution.credit import Claims
from touchline.attribution.experiments import Experiments
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.models import any_fitted
from touchline.attribution.people import Sample
from touchline.engine import Engine
from touchline.lake import Lake
from touchline.pipelines.lake_log import LakeLog, Origin
from touchline.pipelines.snapshot import Snapshot
from touchline.settings import Settings
from touchline.tables.results import DEFAULT_TYPE

DAYS_AT_ONCE = 31
DIGEST_FORM = "2"  # digests of different forms cannot be compared


@dataclass(frozen=True)
class DayInputs:
    day: date
    claimed: dict[str, int]  # by conversion type: the sum of its claims' fingerprints
    costs: pa.Table | None
    types: list[str]  # every conversion type of the day's fitting window: each bears its costs


@dataclass(frozen=True)
class Shards:
    """The conversions of consecutive days. Its methods are the work that an engine hands out."""

    source: LakeLog
    days: list[date]

    def claims(self, shard: Sample) -> Iterator[tuple[date, Claims]]:
        settings = self.source.settings
        spans = {day: clock.day_span(day, settings.timezone) for day in self.days}
        events = self.source.events(spans[self.days[0]][0], spans[self.days[-1]][1], sample=shard)
        rule = JourneyRule(events, settings)
        return ((day, own) for day, span in spans.items() for own in Claims.between(rule, *span))

    def fingerprints(self, shard: Sample) -> dict[tuple[date, str], int]:
        return {
            (day, claims.type_name): int(claims.fingerprint().sum())
            for day, claims in self.claims(shard)
        }


class Stretch:
    """Days that share one reading of the log."""

    def __init__(
        self, engine: Engine, source: LakeLog, models: Mapping[date, Sequence[str]]
    ) -> None:
        self.engine, self.source, self.settings = engine, source, source.settings
        self.days, self._models = sorted(models), models
        self.start, self.end = clock.days_span(self.days, self.settings.timezone)
        self.work = Shards(source, self.days)
        self.shards = source.shards(engine, self.start, self.end)
        self.remarks: list[str] = []
        self._loaded: tuple[Sample, JourneyRule, Experiments] | None = None
        self._last: dict[tuple[date, str], History] = {}

    def inputs(self) -> Iterator[DayInputs]:
        source, claimed = self.source, defaultdict[date, Counter[str]](Counter)
        for found in self.engine.each(self.work.fingerprints, self.shards):
            for (day, name), mark in found.items():
                claimed[day][name] = (claimed[day][name] + mark) % 2**64
        costs = source.spend and source.costs(
            f"date BETWEEN '{self.days[0]}' AND '{self.days[-1]}'"
        )
        for day in self.days:
            first = day - (self.settings.attribution.fit_days - 1) * clock.DAY
            types = {name for name, seen in self._types if first <= seen <= day} | {*claimed[day]}
            own = costs.filter(pc.field("date") == day) if isinstance(costs, pa.Table) else None
            yield DayInputs(
                day, dict(sorted(claimed[day].items())), own, sorted(types) or [DEFAULT_TYPE]
            )

    def history(self, inputs: DayInputs, type_name: str) -> History | None:
        """None if none of the day's models learns."""
        rules = self.settings.attribution
        if not any_fitted(self._models[inputs.day], rules):
            return None
        start = fit_start(self.settings, inputs.day)
        end = clock.day_span(inputs.day, self.settings.timezone)[1]
        if (key := (inputs.day, type_name)) not in self._last:
            self._last.clear()
            rule, tests = self._learned_from(type_name)
            known = tests.known_at(end, type_name, len(inputs.types) == 1)
            code = rule.events.conversions.code(type_name)
            self._last[key] = History(rule, code, start, end, known, rules.intervals)
        return self._last[key]

    def release(self) -> None:
        """Let go of what the models learned from."""
        self._loaded, self._last = None, {}

    def digest(self, inputs: DayInputs) -> str:
        """A word of the day's own journeys and spend, and one of what its models learn from."""
        costs = inputs.costs and (inputs.types, sorted(map(str, inputs.costs.to_pylist())))
        histories = filter(None, (self.history(inputs, name) for name in inputs.claimed))
        parts = (inputs.claimed, costs or None), [own.fingerprint() for own in histories]
        words = (hashlib.sha256(repr(part).encode()).hexdigest()[:24] for part in parts)
        return " ".join([*words, DIGEST_FORM])

    def _learned_from(self, type_name: str) -> tuple[JourneyRule, Experiments]:
        start = fit_start(self.settings, self.days[0])
        if not self._loaded or self._loaded[0].type not in (None, type_name):
            self._loaded = None  # one sample at a time
            sample = self.source.sample(start, self.end, type_name)
            events = self.source.events(start, self.end, everyone=True, sample=sample)
            tests = Experiments(self.source, self.start, self.end, sample)
            self._loaded = sample, JourneyRule(events, self.settings), tests
            self.remarks += sample.remarks()
        return self._loaded[1:]

    @cached_property
    def _types(self) -> list[tuple[str, date]]:
        """Each type, with each day on which it converted."""
        rows = self.source.between(self.source.valued, *self.source.span)
        day = sql.local_day("timestamp", self.settings.timezone)
        query = f"SELECT DISTINCT type, {day} FROM {rows} WHERE amount >= 0"
        return self.source.db.execute(query).fetchall()


def stretches(
    engine: Engine,
    lake: Lake,
    snapshot: Snapshot,
    settings: Settings,
    models: Mapping[date, Sequence[str]],
) -> Iterator[Stretch]:
    """In order. A day whose models learn from a sample stands alone, for the sample is its own."""
    pending = list(clock.stretches(models, DAYS_AT_ONCE))
    while pending:
        days = pending.pop(0)
        (start, end), since = clock.days_span(days, settings.timezone), fit_start(settings, days[0])
        fitted = any(any_fitted(models[day], settings.attribution) for day in days)
        with lake.connect() as db:
            source = Origin(lake, snapshot, settings, (since, end)).open(db)
            if fitted and days[1:] and source.touches(since, end) > settings.touches_to_fit:
                pending[:0] = days[: len(days) // 2], days[len(days) // 2 :]
                continue
            with source.narrowed(engine, start, end, since if fitted else None) as narrow:
                yield Stretch(engine, narrow, {day: models[day] for day in days})


def fit_start(settings: Settings, day: date) -> int:
    first = day - (settings.attribution.fit_days - 1) * clock.DAY
    return clock.day_span(first, settings.timezone)[0]
