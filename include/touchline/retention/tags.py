"""Each user's tags on a day, as a few values a tag."""

from datetime import date
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from touchline import arrays, clock
from touchline.arrays import Floats, Ints
from touchline.labels import fold
from touchline.retention.fingerprints import find, key_order
from touchline.settings import Retention
from touchline.tables.campaigns import MISSING, OTHER
from touchline.tables.schema import column_name

Coded = tuple[Ints, list[str]]  # a code for each thing, and what the codes stand for

NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?$"  # 007 is a code, not a number
NO_NUMBER = ["null", "none", "nan", "na", "n/a", "#n/a", "\\n", "-"]
UNBINNED_VALUES = 12
STRAY_WORDS = 2  # such as "unknown", among a tag's numbers
RARE = 0.001
LEVEL_DAYS, LEVEL_BOUNDS, LEVELS = 14, [0.2, 0.5], ["low", "mid", "high"]


class Tags:
    def __init__(self, rows: pa.Table, rules: Retention) -> None:
        """`rows` has _key, _since (a day's number), _rank (the greatest stands), and the tags."""
        self._rules = rules
        order = key_order(rows["_key"].to_numpy(), rows["_rank"].to_numpy())
        self._key, self._since = (rows[name].to_numpy()[order] for name in ("_key", "_since"))

        def coded(name: str) -> tuple[Ints, pa.Array]:
            column = rows[name].dictionary_encode().combine_chunks()
            return column.indices.fill_null(-1).to_numpy()[order], column.dictionary

        names = sorted(name for name in rows.column_names if not name.startswith("_"))
        columns = arrays.at_once(*(partial(coded, name) for name in names))
        self._columns = dict(zip(names, columns, strict=True))

    def on(self, day: date, keys: Ints) -> dict[str, Coded]:
        """For the users with these sorted keys, each tag that anybody had by the day."""
        known = self._since <= (day - clock.EPOCH.date()).days
        bins = {column_name(tag): edges for tag, edges in self._rules.bins.items()}
        user, (found, places) = np.full(len(known), -1, np.int32), find(self._key, keys)
        user[found] = places

        def held(tag: str) -> Coded | None:
            codes, values = self._columns[tag]
            if not (given := known & (codes >= 0)).any():
                return None
            # Bins and common values follow from everyone's tags, not from who was exposed.
            counts = np.bincount(codes := codes[given], minlength=len(values))
            label, labels = _binned(values, counts, bins.get(tag)) or _named(
                values, counts, self._rules.max_tag_values
            )
            own = np.zeros(len(keys) + 1, np.int16)  # the last takes the strangers
            own[user[given]] = label.astype(np.int16)[codes]  # a user's last row stands
            return own[:-1], labels

        tags = arrays.at_once(*(partial(held, tag) for tag in self._columns))
        return {tag: coded for tag, coded in zip(self._columns, tags, strict=True) if coded}


def activity_level(history: Ints, active_before: Floats) -> Coded:
    """By the share of recent days on which the user was active. `history` is [user, day]."""
    known = np.flatnonzero(~np.isnan(active_before[:LEVEL_DAYS]))
    level = np.zeros(len(history), np.int16)
    if len(known):
        by_days = 1 + np.digitize(np.arange(len(known) + 1) / len(known), LEVEL_BOUNDS)
        level[:] = by_days[np.einsum("ij->i", np.sign(history[:, :LEVEL_DAYS]))]
    return level, [MISSING, *LEVELS]


def _binned(values: pa.Array, counts: Ints, bounds: list[float] | None) -> Coded | None:
    """None unless the tag has bins, or is a number with many values."""
    if bounds == [] or (bounds is None and np.count_nonzero(counts) <= UNBINNED_VALUES):
        return None
    blank = pc.is_in(pc.utf8_lower(values), pa.array(["", *NO_NUMBER])).to_numpy(False)
    numbers = pc.if_else(pc.match_substring_regex(values, NUMBER), values, None)
    number, used = numbers.cast(pa.float64()).to_numpy(False), (counts > 0) & ~blank
    words = used & np.isnan(number)
    if bounds is None and words.sum() > STRAY_WORDS:
        return None
    used &= ~words
    edges = np.unique(bounds or _quartiles(number[used], counts[used]))
    shown = [np.format_float_positional(edge, 10, trim="-") for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(shown))
    label = np.select([blank, np.isnan(number)], [0, 1], 2 + np.digitize(number, edges))
    return label, [MISSING, OTHER, f"under {shown[0]}", *between, f"{shown[-1]} or more"]


def _quartiles(number: Floats, counts: Ints) -> Floats:
    """Rounded as far as the gaps between them allow, so that they seldom change from day to day."""
    least, shares = number.min(), [0.25, 0.5, 0.75]
    edges = np.quantile(number, shares, weights=counts, method="inverted_cdf")
    edges = np.unique(np.maximum(edges, number[number > least].min(initial=number.max())))
    unit = 10 ** np.floor(np.log10(np.maximum(np.diff(edges, prepend=least), 1e-9)))
    return np.round(edges / unit) * unit


def _named(values: pa.Array, counts: Ints, most: int) -> Coded:
    """The common values, each in its commonest spelling."""
    crowded = np.count_nonzero(counts) > most
    common = np.flatnonzero(counts > (max(1, RARE * counts.sum()) if crowded else 0))
    texts = dict(zip(common.tolist(), values.take(common).to_pylist(), strict=True))
    label, labels = np.ones(len(values), np.int64), [MISSING, OTHER]
    places = {"": 0, MISSING: 0, OTHER: 1}
    for value in sorted(texts, key=lambda value: (-counts[value], texts[value])):
        if (folded := fold(texts[value])) not in places and len(labels) < most + 2:
            places[folded] = len(labels)
            labels.append(texts[value])
        label[value] = places.get(folded, 1)
    label[pc.equal(values, "").to_numpy(False)] = 0
    return label, labels
