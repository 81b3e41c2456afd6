"""From a model's shares to rows of credit."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline.attribution import arrays
from touchline.attribution.arrays import Floats, Hashes, Ints
from touchline.attribution.journeys import JourneyRule, Journeys
from touchline.attribution.models.base import Model
from touchline.tables.results import NO_CAMPAIGN, Grain
from touchline.tables.sources import UNATTRIBUTED

log = logging.getLogger(__name__)

MANY = 10


@dataclass(frozen=True)
class Claims:
    """The conversions and refunds of one type that are to be credited."""

    rule: JourneyRule
    type: int
    rows: Ints

    @classmethod
    def between(cls, rule: JourneyRule, start: int, end: int) -> Iterator["Claims"]:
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
        conversions, touches = self.rule.events.conversions, self.rule.events.touches
        touch = self.journeys.touch
        steps = arrays.mix(
            touches.time[touch],
            arrays.mix(np.array(touches.channels, object))[touches.channel[touch]],
            arrays.mix(np.array(touches.campaigns, object))[touches.campaign[touch]],
            arrays.mix(np.array(touches.kinds, object))[touches.kind[touch]],
        )
        journeys = np.zeros(len(self.rows), np.uint64)
        np.add.at(journeys, self.journeys.owner, steps)
        return arrays.mix(
            journeys,
            conversions.ids.take(self.originals).to_numpy(zero_copy_only=False),
            conversions.time[self.originals],
            conversions.value[self.rows],
            np.full(len(self.rows), self.type_name, object),
        )

    def credit(self, model: Model) -> "Credit":
        journeys, touches = self.journeys, self.journeys.touches
        share = model.credit(journeys)
        earning = np.flatnonzero(share > 0)
        untouched = np.flatnonzero(journeys.total() == 0)
        channels = [*touches.channels, UNATTRIBUTED]
        campaigns = [*sorted({*touches.campaigns} - {NO_CAMPAIGN}), NO_CAMPAIGN]
        recoded = pd.Index(campaigns).get_indexer(pd.Index(touches.campaigns))

        def then(of_steps: Ints | Floats, for_untouched: float) -> Ints:
            return np.append(of_steps, np.full(len(untouched), for_untouched))

        return Credit(
            self,
            claim=np.append(journeys.owner[earning], untouched),
            channel=then(journeys.channel[earning], len(channels) - 1),
            campaign=then(recoded[touches.campaign[journeys.touch[earning]]], len(campaigns) - 1),
            share=np.append(share[earning], np.ones(len(untouched))),
            channels=channels,
            campaigns=campaigns,
        )


@dataclass(frozen=True)
class Credit:
    """One entry for each part of each claim."""

    claims: Claims
    claim: Ints
    channel: Ints
    campaign: Ints
    share: Floats
    channels: list[str]
    campaigns: list[str]

    def by(self, grain: Grain, **labels: object) -> pa.Table:
        """Summed to `grain`, after a constant column for each of `labels`."""
        conversions = self.claims.rule.events.conversions
        row, original = self.claims.rows[self.claim], self.claims.originals[self.claim]
        refund = conversions.refund[row]
        key = self.channel.astype(np.int64)
        if grain != "channel":
            key = key * len(self.campaigns) + self.campaign
        if grain == "conversion":
            key += (2 * original + refund) * len(self.channels) * len(self.campaigns)
        group, keys = pd.factorize(key)
        sample = np.empty(len(keys), np.int64)  # one entry of each group
        sample[group] = np.arange(len(group))

        columns = {"channel": pa.array(self.channels).take(self.channel[sample])}
        if grain != "channel":
            columns["campaign"] = pa.array(self.campaigns).take(self.campaign[sample])
        columns |= {
            "credit" if grain == "conversion" else "conversions": arrays.totals(
                group, self.share * ~refund, len(keys)
            ),
            "value": arrays.totals(group, self.share * conversions.value[row], len(keys)),
            "conversion_type": pa.repeat(self.claims.type_name, len(keys)),
        }
        if grain == "conversion":
            ids = conversions.ids.take(original[sample])
            columns = {"conversion_id": ids, **columns, "refund": refund[sample]}
        return pa.table({name: pa.repeat(v, len(keys)) for name, v in labels.items()} | columns)
