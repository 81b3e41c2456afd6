"""The categories that are counted and one-hot coded: ids, bins of a value, and pairs of those."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from touchline.arrays import Floats, Hashes
from touchline.ctr.log import DEPTH, POSITION
from touchline.ctr.roles import Column
from touchline.saved import Array, Saved

# A value is cut into each of these many bins, if it has that many distinct values to fill them.
BINS = {20: 31, 300: 3000, 10_000: 30_000}
QUANTILES = 512
ODD = np.uint64(0x9E3779B97F4A7C15)
ABOUT_THE_AD = re.compile(
    r"(^|_)(ads?|advertiser|keyword|title|description|url|item|creative|campaign|channel|c\d+)(_|$)"
)


class Scale(Saved):
    """A value as its quantile, so that neither its unit nor an outlier matters."""

    values: Array
    ranks: Array
    distinct: int
    skewed: bool  # as counts and ranks by frequency are, so that ratios mean something
    blank: float  # NaN only if the models met blanks while learning

    @classmethod
    def of(cls, values: Floats) -> Self:
        known = np.sort(values[~np.isnan(values)])
        blank = np.nan if len(known) < len(values) else 0.5
        known = known if len(known) else np.zeros(1)
        marks = np.unique(known[np.linspace(0, len(known) - 1, QUANTILES).astype(int)])
        ranks = (known.searchsorted(marks) + known.searchsorted(marks, "right")) / 2 / len(known)
        distinct = len(np.unique(known))
        skewed = bool(
            distinct > min(BINS) and known[0] >= 0 and known.mean() > 2 * np.median(known)
        )
        return cls(values=marks, ranks=ranks, distinct=distinct, skewed=skewed, blank=blank)


def ranked(rows: pa.Table, scales: Mapping[str, Scale]) -> pa.Table:
    """With `rank NAME`, the quantile of each `value NAME`."""
    for name, scale in scales.items():
        if f"value {name}" in rows.column_names:
            ranks = np.interp(rows[f"value {name}"].to_numpy(), scale.values, scale.ranks)
            rows = rows.append_column(f"rank {name}", [ranks])
    return rows


class Part(NamedTuple):
    column: str
    bins: int = 0  # 0 for the id itself

    @property
    def source(self) -> str:
        return f"{'value' if self.bins else 'key'} {self.column}"


class Field(Saved):
    parts: list[Part]

    @property
    def name(self) -> str:
        return " x ".join(f"{c} in {bins} bins" if bins else c for c, bins in self.parts)

    @property
    def is_id(self) -> bool:
        return len(self.parts) == 1 and not self.parts[0].bins

    @property
    def is_about_the_ad(self) -> bool:
        return bool(ABOUT_THE_AD.search(self.parts[0].column))

    def keys(self, rows: pa.Table) -> Hashes:
        """Of `ranked` rows."""
        keys = np.zeros(len(rows), np.uint64)
        for part in self.parts:
            own = rows[f"rank {part.column}" if part.bins else part.source].to_numpy()
            if part.bins:
                own = np.fmax(own * part.bins + 1, 0).astype(np.uint64)  # a blank is 0
            keys = (keys ^ keys >> np.uint64(29)) * ODD + own
        return keys


def main_fields(columns: list[Column]) -> list[Field]:
    """One for each column."""
    return [Field(parts=[Part(c.name, min(BINS) * (c.role == "number"))]) for c in columns]


def further_fields(columns: list[Column], scales: Mapping[str, Scale]) -> list[Field]:
    ids = [column.name for column in columns if column.role == "id"]
    fields = [
        Field(parts=[Part(name, bins)])
        for name in ids
        for bins, needed in BINS.items()
        if name in scales and scales[name].distinct >= needed
    ]
    placement = Field(parts=[Part(POSITION), Part(DEPTH)])
    return fields + [placement] * (POSITION in ids and DEPTH in ids)
