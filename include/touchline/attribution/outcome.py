"""One model's whole answer on one set of claims, as the tables that users see."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from touchline.arrays import Floats
from touchline.attribution import resampling
from touchline.attribution.credit import Claims, Credit
from touchline.attribution.history import History
from touchline.attribution.models import make_model
from touchline.attribution.models.base import Fitted, Model, Weighted
from touchline.attribution.models.rules import Linear
from touchline.attribution.resampling import Draw
from touchline.tables import results
from touchline.tables.schema import Table
from touchline.tables.sources import UNATTRIBUTED


@dataclass(frozen=True)
class Outcome:
    name: str
    model: Model
    claims: Claims
    intervals: bool
    pooled: bool = False  # divide all conversions by the weights, not each one by its channels'

    @classmethod
    def of(cls, name: str, claims: Claims, history: History, pooled: bool = False) -> Self:
        model = make_model(name, claims.rule.settings.attribution)
        if isinstance(model, Fitted):
            # With no converting journey there is nothing to learn, and only refunds to place.
            with _one_thread():
                model = model.fit(history) if len(history.journeys.touch) else Linear()
        return cls(name, model, claims, history.resampled, pooled)

    def remarks(self) -> list[str]:
        remarks = self.model.remarks() if isinstance(self.model, Fitted) else []
        return [f"{self.name}: {remark}" for remark in remarks]

    def table(self, table: Table) -> pd.DataFrame:
        """The rows of a result table, but for `date`. Empty if this outcome has none for it."""
        if table is results.CHANNEL_CREDIT:
            rows = self._channels()
        elif table is results.CREDIT_DRAWS:
            rows = self._draws() if self.intervals else pd.DataFrame()
        elif table in results.DETAILS:
            rows = self._details.get(table, pd.DataFrame())
        else:
            rows = self._credit.by("campaign" if table is results.CAMPAIGN_CREDIT else "conversion")
        return rows.assign(model=self.name, conversion_type=self.claims.type_name)

    @property
    def _credit(self) -> Credit:
        return self.claims.credit(self.model)

    @cached_property
    def _details(self) -> dict[Table, pd.DataFrame]:
        return self.model.details() if isinstance(self.model, Fitted) else {}

    @cached_property
    def _listed(self) -> pd.Index:
        """The channels that earned anything, and all that the model knows."""
        earned = np.flatnonzero(self._total.any(axis=1))
        known = self.model.channels_ if isinstance(self.model, Fitted) else []
        return pd.Index(sorted({*known, *(self.claims.channels[code] for code in earned)}))

    @cached_property
    def _total(self) -> Floats:
        return self._sums(None)

    def _of_listed(self, sums: Floats) -> Floats:
        return sums[..., pd.Index(self.claims.channels).get_indexer(self._listed), :]

    def _sums(self, draw: Draw | None) -> Floats:
        """Conversions and value, for each channel."""
        model = self.model.resampled(draw) if draw else self.model
        credit = self.claims.credit(model)
        channels = pd.Index(self.claims.channels)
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

    @cached_property
    def _resampled(self) -> Floats:
        seed = self.claims.rule.settings.attribution.seed
        with _one_thread():
            return self._of_listed(np.array([*map(self._sums, resampling.draws(seed))]))

    def _channels(self) -> pd.DataFrame:
        rows = pd.DataFrame(self._of_listed(self._total), self._listed, ["conversions", "value"])
        if isinstance(model := self.model, Fitted):
            rows["weight"] = pd.Series(model.weights_, model.channels_)
            rows["evidence"] = pd.Series(model.evidence(), model.channels_)
        if self.intervals:
            rows = resampling.with_intervals(rows, *self._resampled.std(axis=0, ddof=1).T)
        return rows.reset_index(names="channel")

    def _draws(self) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(
            [range(resampling.DRAWS), self._listed], names=["draw", "channel"]
        )
        return pd.DataFrame(
            self._resampled.reshape(-1, 2), index, ["conversions", "value"]
        ).reset_index()


def _one_thread() -> AbstractContextManager[object]:
    """The matrices are small: BLAS threads slow them down, and make sums depend on the machine."""
    return threadpool_limits(1, "blas")


def gather(outcomes: Iterable[Outcome], table: Table, day: date | None = None) -> pa.Table:
    if table is results.CONVERSION_PATHS:  # the same under every model
        frames = [claims.paths() for claims in {o.claims.type: o.claims for o in outcomes}.values()]
    else:
        frames = [outcome.table(table) for outcome in outcomes]
    parts = [table.conform(pa.table(frame.assign(date=day))) for frame in frames if len(frame)]
    return pa.concat_tables(parts or [table.schema.empty_table()])
