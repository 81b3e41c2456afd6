"""What each channel and campaign spent and earned, day by day. Credit is on the touch's date."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from touchline.arrays import Flags, Floats
from touchline.attribution.resampling import SPREADS

RECENT_DAYS = 28
LEAST_TOUCHES = 10  # with fewer, a channel that spends counts as untracked
KEYS = ["channel", "campaign"]


@dataclass(frozen=True)
class Earnings:
    """By one attribution model."""

    amounts: Floats  # [conversions or value, row, day]
    matured: Floats  # [row, day]: the share of that day's conversions that the log holds so far
    draws: Floats  # [conversions or value, row, earlier or recent, draw]
    unearned: Floats  # [day]: the conversions that no touch earned


@dataclass(frozen=True)
class Record:
    days: list[date]
    keys: pd.DataFrame  # KEYS, in order
    spend: Floats  # [row, day]
    touches: Floats
    usable: Flags  # false where a file seems to be missing, and before a channel first spent
    earnings: Earnings

    def merged(self, campaigns: list[str]) -> Self:
        """A row for each channel of these campaigns. A channel's rest has the campaign ''."""
        keys = self.keys.assign(
            campaign=self.keys["campaign"].where(self.keys["campaign"].isin(campaigns), "")
        )
        row = keys.groupby(KEYS).ngroup().to_numpy()
        first = np.unique(row, return_index=True)[1]
        adder = sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))))

        def added(values: Floats) -> Floats:
            return (adder @ values.reshape(len(row), -1)).reshape(len(first), *values.shape[1:])

        earned = self.earnings
        amounts, draws = (np.stack([*map(added, own)]) for own in (earned.amounts, earned.draws))
        return replace(
            self,
            keys=keys.iloc[first].reset_index(drop=True),
            spend=added(self.spend),
            touches=added(self.touches),
            usable=self.usable[first],
            earnings=replace(earned, amounts=amounts, draws=draws, matured=earned.matured[first]),
        )

    def recent(self, values: Floats) -> Floats:
        """The sum over the usable days of the last four weeks."""
        return (values * self.usable)[..., -RECENT_DAYS:].sum(axis=-1)

    def weekly(self, values: Floats) -> Floats:
        return 7 * self.recent(values) / np.maximum(self.recent(np.ones(len(self.days))), 1)

    @property
    def current(self) -> Floats:
        return self.weekly(self.spend)

    @property
    def paid(self) -> Flags:
        return self.spend.max(axis=1) > 0

    @property
    def untracked(self) -> Flags:
        """Spend with hardly a touch to show for it, lately if it has spent lately."""
        lately = np.where(self.current > 0, self.recent(self.touches), self.touches.sum(axis=1))
        return self.paid & (lately < LEAST_TOUCHES)

    def returns(self) -> pd.DataFrame:
        """Of the last four weeks, against the part of the cost that has had time to earn."""
        earned, settled = self.earnings, self.recent(self.spend * self.earnings.matured)
        conversions, value = self.recent(earned.amounts)
        cost = np.where((settled > 0) & ~self.untracked, settled, np.nan)
        reach = SPREADS * earned.draws[1, :, 1].std(axis=1, ddof=1)
        rows = self.keys.assign(
            status=np.select([self.untracked, self.paid], ["untracked", "paid"], "unpaid"),
            cost=self.recent(self.spend),
            matured_cost=settled,
            conversions=conversions,
            value=value,
            roi=value / cost,
            roi_low=np.maximum(value - reach, np.minimum(value, 0)) / cost,
            roi_high=(value + reach) / cost,
            cpa=cost / np.where(conversions > 1e-6, conversions, np.nan),
        )
        return rows[(rows["cost"] != 0) | (self.recent(self.touches) > 0)]
