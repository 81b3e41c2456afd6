"""From a model's shares to rows of credit."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline import arrays
from touchline.arrays import Floats, Hashes, Ints
from touchline.attribution.journeys import JourneyRule, Journeys
from touchline.attribution.models.base import Model
from touchline.attribution.resampling import Draw
from touchline.tables.results import NO_CAMPAIGN
from touchline.tables.sources import BASELINE, UNATTRIBUTED

log = logging.getLogger(__name__)

MANY = 10
PATH_STEPS = 5
ROUNDING = 1e-10


@dataclass(frozen=True)
class Claims:
    """The conversions and refunds of one type that are to be credited."""

    rule: JourneyRule
    type: int
    rows: Ints

    @classmethod
    def between(cls, rule: JourneyRule, start: int, end: int) -> Iterator[Claims]:
        conversions = rule.events.conversions
        rows = np.flatnonzero((conversions.time >= start) & (conversions.time < end))
        types = conversions.type[conversions.original[rows]]
        for code in np.unique(types).tolist():
            yield cls(rule, code, rows[types == code])

    @cached_property
    def type_name(self) -> str:
        return self.rule.events.conversions.types[self.type]

    @cached_property
    def originals(self) -> Ints:
        return self.rule.events.conversions.original[self.rows]

    @cached_property
    def journeys(self) -> Journeys:
        journeys = self.rule.leading_to(self.originals)
        if len(journeys) >= MANY and not len(journeys.touch):
            log.warning(
                "None of %d conversions follows a touch. Are user ids written alike in each file?",
                len(journeys),
            )
        return journeys

    def fingerprint(self) -> Hashes:
        """A hash of each claim and its journey, whatever else was loaded with them."""
        conversions, steps = self.rule.events.conversions, self.journeys.with_direct
        journeys = np.zeros(len(self.rows), np.uint64)
        np.add.at(journeys, steps.owner, steps.touches.hashes(steps.touch))
        return arrays.mix(
            journeys,
            conversions.ids.take(self.originals).to_numpy(zero_copy_only=False),
            conversions.time[self.originals],
            conversions.value[self.rows],
            np.full(len(self.rows), self.type_name, object),
        )

    @cached_property
    def channels(self) -> list[str]:
        return [*self.rule.events.touches.channels, UNATTRIBUTED, BASELINE]

    @cached_property
    def campaigns(self) -> list[str]:
        return [*self.rule.events.touches.campaigns, NO_CAMPAIGN]

    def paths(self) -> pd.DataFrame:
        """The conversions that follow a touch, by their last few channels."""
        journeys, conversions = self.journeys, self.rule.events.conversions
        lengths = journeys.total().astype(int)
        kept = np.flatnonzero((lengths > 0) & ~conversions.refund[self.rows])
        back = np.arange(PATH_STEPS, -1, -1)
        steps = np.append(journeys.channel, np.int64(0)).take(
            lengths.cumsum()[kept, None] - 1 - back, mode="clip"
        )
        steps = np.where(
            back >= lengths[kept, None], -1, np.where(back == PATH_STEPS, len(self.channels), steps)
        )
        paths, which = np.unique(steps, axis=0, return_inverse=True)
        names, value = [*self.channels, "..."], conversions.value[self.rows[kept]]
        rows = pd.DataFrame(
            {
                "path": [" > ".join(names[c] for c in path if c >= 0) for path in paths.tolist()],
                "conversions": arrays.totals(which, None, len(paths)),
                "value": arrays.totals(which, value, len(paths)),
            }
        )
        return rows.groupby("path", as_index=False).sum().assign(conversion_type=self.type_name)

    def credit(self, model: Model) -> Credit:
        journeys = self.journeys
        share = model.credit(journeys)
        earning, left = np.flatnonzero(share), 1 - journeys.total(share)
        rest = np.flatnonzero(left > ROUNDING)
        holder = len(self.channels) - 1 - (journeys.total() == 0)[rest]
        campaign = journeys.touches.campaign[journeys.touch[earning]]
        return Credit(
            self,
            claim=np.append(journeys.owner[earning], rest),
            channel=np.append(journeys.channel[earning], holder),
            campaign=np.append(campaign, np.full(len(rest), len(self.campaigns) - 1)),
            share=np.append(share[earning], left[rest]),
        )


@dataclass(frozen=True)
class Credit:
    """One entry for each part of each claim."""

    claims: Claims
    claim: Ints
    channel: Ints
    campaign: Ints
    share: Floats

    def by(self, grain: Literal["campaign", "conversion"]) -> pd.DataFrame:
        claims, conversions = self.claims, self.claims.rule.events.conversions
        key = self.channel.astype(np.int64) * len(claims.campaigns) + self.campaign
        original = claims.originals[self.claim]
        refund = conversions.refund[claims.rows][self.claim]
        if grain == "conversion":
            key += (2 * original + refund) * len(claims.channels) * len(claims.campaigns)
        group, keys = pd.factorize(key)
        sample = np.empty(len(keys), np.int64)  # one entry of each group
        sample[group] = np.arange(len(group))

        count, value = self.sums(group, len(keys))
        columns = {
            "channel": pa.array(claims.channels).take(self.channel[sample]),
            "campaign": pa.array(claims.campaigns).take(self.campaign[sample]),
            "value": value,
        }
        if grain == "conversion":
            ids = conversions.ids.take(original[sample])
            columns |= {"conversion_id": ids, "credit": count, "refund": refund[sample]}
        else:
            columns["conversions"] = count
        return pa.table(columns).to_pandas()

    def sums(self, group: Ints, groups: int, draw: Draw | None = None) -> tuple[Floats, Floats]:
        """Conversions and value, for each group of entries."""
        events, rows = self.claims.rule.events, self.claims.rows
        conversions = events.conversions
        weight = draw.weights[events.groups[conversions.user[rows]]] if draw else 1
        count, value = (
            arrays.totals(group, self.share * (amount[rows] * weight)[self.claim], groups)
            for amount in (conversions.count * ~conversions.refund, conversions.value)
        )
        return count, value
