"""From a fitted model and any number of shards of claims to the tables that users see."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from touchline.arrays import Floats
from touchline.attribution import resampling
from touchline.attribution.credit import Claims
from touchline.attribution.history import History
from touchline.attribution.models import make_model
from touchline.attribution.models.base import Details, Fitted, Model, Weighted
from touchline.attribution.models.rules import Linear
from touchline.attribution.resampling import Draw
from touchline.settings import Attribution
from touchline.tables.schema import Table
from touchline.tables.sources import UNATTRIBUTED


def fit(name: str, rules: Attribution, history: History | None) -> Model:
    """A rule needs no history."""
    if not isinstance(model := make_model(name, rules), Fitted):
        return model
    assert history
    with _one_thread():
        # With no converting journey there is nothing to learn, and only refunds to place.
        return model.fit(history) if len(history.journeys.touch) else Linear()


def remarks(name: str, model: Model) -> list[str]:
    return [f"{name}: {remark}" for remark in model.remarks()] if isinstance(model, Fitted) else []


def details(model: Model) -> Details:
    return model.details() if isinstance(model, Fitted) else {}


@dataclass(frozen=True)
class Outcome:
    """One model's answer for one conversion type. It holds no rows, so it can go to any shard."""

    name: str
    type_name: str
    models: list[tuple[Model, Draw | None]]  # as fitted, and then under each draw
    figures: pd.DataFrame  # by channel: weight and evidence
    pooled: bool = False  # divide all conversions by the weights, not each one by its channels'

    @classmethod
    def of(
        cls, name: str, type_name: str, model: Model, draws: list[Draw], pooled: bool = False
    ) -> Self:
        with _one_thread():
            twins = [(model.resampled(draw).lean(), draw) for draw in draws]
        figures = pd.DataFrame()
        if isinstance(model, Fitted):
            columns = {"weight": model.weights_, "evidence": model.evidence()}
            figures = pd.DataFrame(columns, model.channels_)
        return cls(name, type_name, [(model.lean(), None), *twins], figures, pooled)

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(model=self.name, conversion_type=self.type_name)

    def credit(self, claims: Claims, grain: Literal["campaign", "conversion"]) -> pd.DataFrame:
        return self.named(claims.credit(self.models[0][0]).by(grain))

    def sums(self, claims: Claims) -> pd.DataFrame:
        """By channel: conversions and value under each of `models` in turn. Shards' sums add up."""
        with _one_thread():
            sums = [self._sums(claims, *pair) for pair in self.models]
        return pd.DataFrame(np.hstack(sums), claims.channels)

    def channels(self, sums: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows of `channel_credit`, and those of `credit_draws`."""
        total = reduce(lambda a, b: a.add(b, fill_value=0), sums)
        # The channels that earned anything, and all that the model knows.
        listed = sorted({*self.figures.index, *total.index[total.iloc[:, :2].any(axis=1)]})
        amounts = total.reindex(listed, fill_value=0).to_numpy().reshape(len(listed), -1, 2)
        names, drawn = ["conversions", "value"], amounts[:, 1:].swapaxes(0, 1)
        rows = pd.DataFrame(amounts[:, 0], listed, names).join(self.figures)
        if len(drawn):
            rows = resampling.with_intervals(rows, *drawn.std(axis=0, ddof=1).T)
        index = pd.MultiIndex.from_product([range(len(drawn)), listed], names=["draw", "channel"])
        draws = pd.DataFrame(drawn.reshape(-1, 2), index, names)
        return self.named(rows.reset_index(names="channel")), self.named(draws.reset_index())

    def _sums(self, claims: Claims, model: Model, draw: Draw | None) -> Floats:
        credit, channels = claims.credit(model), pd.Index(claims.channels)
        sums = np.column_stack(credit.sums(credit.channel, len(channels), draw))
        if self.pooled and isinstance(model, Weighted):
            weights = np.maximum(model.weights_, 0)
            weights += not weights.any()
            touched = channels != UNATTRIBUTED
            total, sums[touched] = sums[touched].sum(axis=0), 0
            sums[channels.get_indexer(pd.Index(model.channels_))] = np.outer(
                weights / weights.sum(), total
            )
        return sums


def _one_thread() -> AbstractContextManager[object]:
    """The matrices are small: BLAS threads slow them down, and make sums depend on the machine."""
    return threadpool_limits(1, "blas")


def gather(frames: Iterable[pd.DataFrame], table: Table, **constants: Any) -> pa.Table:
    parts = [table.conform(pa.table(frame.assign(**constants))) for frame in frames if len(frame)]
    return pa.concat_tables(parts or [table.schema.empty_table()])
