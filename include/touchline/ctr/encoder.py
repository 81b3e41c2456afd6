"""All that turns encoded rows into features, as it was learned from a log."""

from itertools import combinations

import numpy as np
import pyarrow as pa

from touchline.arrays import Hashes
from touchline.ctr.counts import Tally, count_features
from touchline.ctr.features import Category, Features
from touchline.ctr.fields import Field, Scale, ranked
from touchline.ctr.log import DEPTH, MISSING, POSITION, RELATIVE, USER
from touchline.ctr.roles import Column
from touchline.ctr.text import Language
from touchline.saved import Saved

UNIDENTIFIED = "flag:unidentified"
MOST_IN_RATIOS = 6


def texts_of(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {n.removeprefix("text "): rows[n] for n in rows.column_names if n.startswith("text ")}


class Encoder(Saved):
    columns: list[Column]  # that are used
    scales: dict[str, Scale]
    language: Language
    fields: list[Field] = []
    tallies: list[Tally] = []  # for each of the fields
    rate: float = 0.5

    def features(self, rows: pa.Table) -> Features:
        features = self.unlabelled(rows := ranked(rows, self.scales))
        for field, tally in zip(self.fields, self.tallies, strict=True):
            code, totals = tally.find(field.keys(rows))
            features.categories[field.name] = Category(field=field, code=code, size=tally.known + 1)
            features.numbers |= count_features(field.name, field.is_id, totals, self.rate)
        return features

    def forget(self, users: Hashes) -> bool:
        """Treat these users' keys as never seen. False if it knew none of them."""
        known = sum(
            tally.forget(users)
            for field, tally in zip(self.fields, self.tallies, strict=True)
            if field.is_id and field.name == USER
        )
        if known and (scale := self.scales.get(USER)):  # an id may mark a quantile
            others = ~np.isin(scale.values, users)
            scale.values, scale.ranks = (
                (scale.values[others], scale.ranks[others]) if others.any() else np.zeros((2, 1))
            )
        return bool(known)

    def unlabelled(self, rows: pa.Table) -> Features:
        """The numbers and tokens that follow from no click, of `ranked` rows."""
        tokens, numbers = self.language.read(texts_of(rows))
        for name, scale in self.scales.items():
            rank = rows[f"rank {name}"].to_numpy().astype(np.float32)
            rank[np.isnan(rank)] = scale.blank
            numbers[f"{'place' if name in (POSITION, DEPTH, RELATIVE) else 'value'}:{name}"] = rank
        skewed = [name for name, scale in self.scales.items() if scale.skewed][:MOST_IN_RATIOS]
        logs = {name: np.log1p(rows[f"value {name}"].to_numpy().clip(0)) for name in skewed}
        for a, b in combinations(skewed, 2):  # which no tree can form by itself
            numbers[f"ratio:{a} to {b}"] = (logs[a] - logs[b]).astype(np.float32)
        if f"key {USER}" in rows.column_names:
            user = rows[f"key {USER}"].to_numpy()
            numbers[UNIDENTIFIED] = ((user == 0) | (user == MISSING)).astype(np.float32)
        return Features(rows=np.arange(len(rows)), numbers=numbers, tokens=tokens)
