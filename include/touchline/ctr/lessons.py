"""What the base models learn from: a sample's features, with counts from every row of the log."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from touchline import arrays, sql
from touchline.arrays import Flags, Floats, Hashes, Ints
from touchline.ctr.counts import Batch, Tally, count_features
from touchline.ctr.crosses import crosses
from touchline.ctr.encoder import Encoder, texts_of
from touchline.ctr.features import Category, Features
from touchline.ctr.fields import Field, Scale, further_fields, main_fields, ranked
from touchline.ctr.leaks import refuse_leaks
from touchline.ctr.log import ClickLog
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.split import Split
from touchline.ctr.survey import Survey
from touchline.ctr.text import Language
from touchline.saved import Array, Saved
from touchline.settings import Ctr
from touchline.storage import Place

CLICKED_SHARE = 1 / 3  # of a sample, at most, unless the log's own is more
SCREENED_ROWS = 150_000  # on which leaks and crosses are looked for
# The work on one field, or on one model, takes the memory of so many rows for each of the sample's.
MEMORY_A_ROW = 5
FEWEST_KEYS, MOST_KEYS = 1_000_000, 5_000_000  # that a field has room for


class Lessons(Saved):
    split: Split
    seed: int
    shared: Features
    counted: list[dict[str, Array]]  # the numbers that follow from clicks, as `Split.counted`
    clicks: Array
    impressions: Array
    part: Array

    def among(self, parts: list[int]) -> Flags:
        return np.isin(self.part, parts)

    def outcomes(self, parts: list[int]) -> Outcomes:
        return Outcomes(self.clicks, self.impressions).take(self.among(parts))

    def features(self, turn: int, parts: list[int]) -> Features:
        """As they are in the round of that number."""
        numbers = self.shared.numbers | self.counted[turn % len(self.counted)]
        return self.shared.model_copy(update={"numbers": numbers}).take(self.among(parts))


def prepare(log: ClickLog, found: Survey, settings: Ctr, scratch: Place) -> tuple[Encoder, Lessons]:
    """`scratch` is a file for the encoded log, which is read a column or two at a time."""
    split, columns = found.split, found.used
    parted = f"SELECT *, {split.part('time')}::TINYINT AS part FROM {log.encoded(columns)}"
    sql.save(log.db, parted, scratch)
    rows, outcomes = _sample(log, found, settings, sql.parquet([scratch]))
    part, random = rows["part"].to_numpy(), np.random.default_rng(settings.seed)
    open_ = np.flatnonzero(~np.isin(part, split.judge))
    screened = np.sort(random.permutation(open_)[:SCREENED_ROWS])
    refuse_leaks(columns, rows.take(screened), outcomes.take(screened))

    values = {c.name: rows[f"value {c.name}"].to_numpy()[open_] for c in columns if c.numeric}
    encoder = Encoder(
        columns=columns,
        scales={name: Scale.of(own) for name, own in values.items()},
        language=Language.of(texts_of(rows), random),
    )
    rows = ranked(rows, encoder.scales)
    shared, known = encoder.unlabelled(rows), list[Hashes]()

    def add(fields: list[Field], rows: pa.Table) -> None:
        for field in fields:
            code, keys = pd.factorize(field.keys(rows))
            category = Category(field=field, code=code.astype(np.int32), size=len(keys) + 1)
            shared.categories[field.name] = category
            encoder.fields.append(field)
            known.append(np.asarray(keys))

    add(main_fields(columns) + further_fields(columns, encoder.scales), rows)
    found_crosses = crosses(shared.take(screened), outcomes.take(screened), main_fields(columns))
    new = [f for f in found_crosses if all({*f.parts} != {*own.parts} for own in encoder.fields)]
    add(new, rows)

    lessons = Lessons(
        split=split,
        seed=settings.seed,
        shared=shared,
        counted=[{} for _ in split.counted()],
        part=part,
        **outcomes._asdict(),
    )
    codes = (shared.categories[field.name].code for field in encoder.fields)
    shards = zip(encoder.fields, known, codes, strict=True)
    room = min(max(MEMORY_A_ROW * settings.rows_to_fit, FEWEST_KEYS), MOST_KEYS)
    count = partial(_count, scratch, encoder.scales, split, part, room)
    del rows
    arrays.hand_back_memory()
    for tally, counted, rate in log.engine.each_small(count, shards, min(room, found.rows)):
        encoder.tallies.append(tally)
        encoder.rate = rate
        for numbers, more in zip(lessons.counted, counted, strict=True):
            numbers |= more
        if len(tally.keys) > FEWEST_KEYS:
            arrays.hand_back_memory()
    return encoder, lessons


def _sample(log: ClickLog, found: Survey, settings: Ctr, encoded: str) -> tuple[pa.Table, Outcomes]:
    """Rows with a click are kept first. The others' weight makes up for those left out."""
    most, clicked = settings.rows_to_fit, found.clicked_rows
    wanted = min(clicked, most * max(CLICKED_SHARE, clicked / found.rows))
    with_click, without = wanted / clicked, min((most - wanted) / max(found.rows - clicked, 1), 1)
    draw = f"(hash(hash(line), file || {settings.seed}) >> 11) / {2**53}"
    kept = f"(FROM {encoded} WHERE {draw} < if(click > 0, {with_click}, {without}))"
    query = f"""SELECT * EXCLUDE (file, line, time) FROM {log.with_texts(kept, found.used)}
        ORDER BY time, file, line"""
    rows = sql.arrow(log.db, query).combine_chunks()
    clicks, impressions = rows["click"].to_numpy(), rows["impression"].to_numpy()
    weight = np.where(clicks > 0, 1, with_click / (without or 1))
    return rows, Outcomes(clicks, impressions * weight)


def _count(
    scratch: Place,
    scales: dict[str, Scale],
    split: Split,
    part: Ints,
    room: int,
    shard: tuple[Field, Hashes, Ints],
) -> tuple[Tally, list[dict[str, Floats]], float]:
    """One field over the whole log. The sample has `known` keys, and its rows a code and part."""
    field, known, code = shard
    whole = np.zeros((2, split.parts))

    def batches() -> Iterator[Batch]:
        names = ["part", "click", "impression", *(own.source for own in field.parts)]
        with scratch.open("rb") as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            for rows in map(pa.table, file.iter_batches(room // 3, columns=names)):
                parts, *outcomes = (rows[name].to_numpy() for name in names[:3])
                whole[:] += [np.bincount(parts, outcome, split.parts) for outcome in outcomes]
                yield field.keys(ranked(rows, scales)), parts, np.stack(outcomes)

    learned = split.rounds[-1].learns
    tally, by_part = Tally.of(known, batches(), split.parts, learned, room)
    counted = []
    for sees in split.counted():
        clicks, impressions = whole @ sees.T
        rate = ((clicks + 0.5) / (impressions + 1))[part]
        growth = (whole[1, learned].sum() / np.maximum(impressions, 1))[part]
        totals = (by_part @ sees.T)[:, code, part]
        counted.append(count_features(field.name, field.is_id, totals, rate, growth))
    return tally, counted, Outcomes(*whole[:, learned]).rate
