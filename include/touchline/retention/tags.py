"""Each user's tags on a day, as a few values a tag."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import arrays, clock, limits, sql
from touchline.arrays import Flags, Floats, Ints
from touchline.labels import fold
from touchline.retention.fingerprints import find, key_order
from touchline.settings import Retention
from touchline.tables.campaigns import MISSING, OTHER
from touchline.tables.schema import column_name

NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?$"  # 007 is a code, not a number
NO_NUMBER = ["null", "none", "nan", "na", "n/a", "#n/a", "\\n", "-"]
UNBINNED_VALUES = 12
STRAY_WORDS = 2  # such as "unknown", among a tag's numbers
RARE = 0.001
COUNTED_VALUES = 100_000  # of a tag; of more, a weighted sample of the rarer ones
ACTIVITY_LEVEL, LEVELS = "activity_level", [MISSING, "low", "mid", "high"]
LEVEL_DAYS, LEVEL_BOUNDS = 14, [0.2, 0.5]


class Naming(NamedTuple):
    """How a tag's texts become its few values."""

    labels: list[str]
    code: Callable[[pa.Array], Ints]


def namings(db: sql.Connection, rows: str, day: date, rules: Retention) -> dict[str, Naming]:
    """For each tag that anybody had by the day: from everyone's, not from who was exposed."""
    tags = sorted(sql.columns(db, rows).keys() - {"person", "user_id", "date"})
    limits.TAGS.check_names(tags)
    if not (names := list(map(sql.name, tags))):
        return {}
    which = " ".join(f"WHEN {name} IS NOT NULL THEN {n}" for n, name in enumerate(names))
    counted = sql.arrow(
        db,
        f"""SELECT _tag, _text, greatest(_rows, _stride) AS _count, _shared FROM (
            SELECT CASE {which} END AS _tag, coalesce({", ".join(names)}) AS _text,
                count(*) AS _rows, min(hash(person)) < max(hash(person)) AS _shared,
                if(count(*) OVER own > {COUNTED_VALUES},
                    sum(_rows) OVER own // {COUNTED_VALUES}, 1)::BIGINT AS _stride
            FROM {rows} WHERE date IS NULL OR date <= '{day}'
            GROUP BY GROUPING SETS ({", ".join(names)}) HAVING _text IS NOT NULL
            WINDOW own AS (PARTITION BY _tag)
        ) WHERE hash(_text) % _stride < _rows""",
    )
    bins, found = {column_name(tag): edges for tag, edges in rules.bins.items()}, {}
    for n, tag in enumerate(tags):
        if len(own := counted.filter(pc.field("_tag") == n)):
            values, counts = own["_text"].combine_chunks(), own["_count"].to_numpy()
            binned, shared = _binned(values, counts, bins.get(tag)), own["_shared"].to_numpy()
            found[tag] = binned or _named(values, counts, shared, rules.max_tag_values)
    return found


class Tags:
    def __init__(self, rows: pa.Table) -> None:
        """`rows` has _key, _since (a day's number), _rank (the greatest stands), and the tags."""
        order = key_order(rows["_key"].to_numpy(), rows["_rank"].to_numpy())
        self._key, self._since = (rows[name].to_numpy()[order] for name in ("_key", "_since"))

        def coded(name: str) -> tuple[Ints, pa.Array]:
            column = rows[name].dictionary_encode().combine_chunks()
            return column.indices.fill_null(-1).to_numpy()[order], column.dictionary

        names = [name for name in rows.column_names if not name.startswith("_")]
        columns = arrays.at_once(*(partial(coded, name) for name in names))
        self._columns = dict(zip(names, columns, strict=True))

    def on(self, day: date, keys: Ints, named: Mapping[str, Naming]) -> dict[str, Ints]:
        """Each tag's codes, for the users with these sorted keys."""
        known = self._since <= (day - clock.EPOCH.date()).days
        user, (found, places) = np.full(len(known), -1, np.int32), find(self._key, keys)
        user[found] = places

        def held(tag: str) -> Ints:
            codes, values = self._columns[tag]
            given = known & (codes >= 0)
            own = np.zeros(len(keys) + 1, np.int16)  # the last takes the strangers
            label = named[tag].code(values).astype(np.int16)
            own[user[given]] = label[codes[given]]  # a user's last row stands
            return own[:-1]

        return dict(zip(named, arrays.at_once(*(partial(held, tag) for tag in named)), strict=True))


def activity_level(history: Ints, active_before: Floats) -> Ints:
    """By the share of recent days on which the user was active. `history` is [user, day]."""
    known = np.flatnonzero(~np.isnan(active_before[:LEVEL_DAYS]))
    level = np.zeros(len(history), np.int16)
    if len(known):
        by_days = 1 + np.digitize(np.arange(len(known) + 1) / len(known), LEVEL_BOUNDS)
        level[:] = by_days[np.einsum("ij->i", np.sign(history[:, :LEVEL_DAYS]))]
    return level


def _binned(values: pa.Array, counts: Ints, bounds: list[float] | None) -> Naming | None:
    """None unless the tag has bins, or is a number with many values."""
    if bounds == [] or (bounds is None and len(values) <= UNBINNED_VALUES):
        return None
    number, blank = _numbers(values)
    used = ~np.isnan(number)
    if bounds is None and np.count_nonzero(~used & ~blank) > STRAY_WORDS:
        return None
    edges = np.unique(bounds or _quartiles(number[used], counts[used]))
    shown = [np.format_float_positional(edge, 10, trim="-") for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(shown))
    labels = [MISSING, OTHER, f"under {shown[0]}", *between, f"{shown[-1]} or more"]
    return Naming(labels, partial(_bin, edges))


def _bin(edges: Floats, texts: pa.Array) -> Ints:
    number, blank = _numbers(texts)
    return np.select([blank, np.isnan(number)], [0, 1], 2 + np.digitize(number, edges))


def _numbers(texts: pa.Array) -> tuple[Floats, Flags]:
    """NaN for any that is none; and whether each is blank."""
    blank = pc.is_in(pc.utf8_lower(texts), pa.array(["", *NO_NUMBER])).to_numpy(False)
    numbers = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None)
    return numbers.cast(pa.float64()).to_numpy(False), blank


def _quartiles(number: Floats, counts: Ints) -> Floats:
    """Rounded as far as the gaps between them allow, so that they seldom change from day to day."""
    least, shares = number.min(), [0.25, 0.5, 0.75]
    edges = np.quantile(number, shares, weights=counts, method="inverted_cdf")
    edges = np.unique(np.maximum(edges, number[number > least].min(initial=number.max())))
    unit = 10 ** np.floor(np.log10(np.maximum(np.diff(edges, prepend=least), 1e-9)))
    return np.round(edges / unit) * unit


def _named(values: pa.Array, counts: Ints, shared: Flags, most: int) -> Naming:
    """The common values, each in its commonest spelling.

    One that is not `shared` by two people may be somebody's name or address, so it is never shown.
    """
    common = np.flatnonzero(counts > (max(1, RARE * counts.sum()) if len(values) > most else 0))
    texts = values.take(common).to_pylist()
    labels, places, by_text = [MISSING, OTHER], {"": 0, MISSING: 0, OTHER: 1}, {"": 0}
    for personal, _, text in sorted(zip(~shared[common], -counts[common], texts, strict=True)):
        if (folded := fold(text)) not in places and not personal and len(labels) < most + 2:
            places[folded] = len(labels)
            labels.append(text)
        by_text[text] = places.get(folded, 1)
    return Naming(labels, partial(_look_up, by_text))


def _look_up(codes: Mapping[str, int], texts: pa.Array) -> Ints:
    place = pc.index_in(texts, pa.array(list(codes))).fill_null(-1).to_numpy()
    return np.array([*codes.values(), 1])[place]
