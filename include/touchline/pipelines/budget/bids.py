"""The lift bids' part of the weekly job."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline import sql
from touchline.arrays import Floats
from touchline.attribution.channels import matches
from touchline.attribution.models.base import Fitted
from touchline.attribution.outcome import gather
from touchline.attribution.people import Sample
from touchline.bidding.examples import Examples
from touchline.bidding.features import SEEN_MICROS, Past
from touchline.bidding.model import Anchors, LiftModel, Lifts
from touchline.bidding.uplift import qini
from touchline.ctr.outcomes import Outcomes
from touchline.engine import engine_of
from touchline.errors import InputError
from touchline.lake import Lake, Staging
from touchline.pipelines import promotion
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.budget import gaps, pasts, season
from touchline.pipelines.budget.season import Season
from touchline.pipelines.lake_log import LakeLog
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry, day_of
from touchline.pipelines.week import Part, Plan, TooEarlyError, conclude
from touchline.tables.results import CHANNEL_EFFECTS, DELAY_CURVES
from touchline.tables.sources import TOUCHPOINTS
from touchline.tables.weekly import BID_RESULTS, LIFT_BIDS, LIFT_QINI
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "lift"
LEAST_DAYS, LEAST_CONVERSIONS = 14, 50
SHARES = np.linspace(0, 1, 21)


def make_bids(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    """Train a challenger, let it meet the champion, and stage the winner's bids."""
    lake, registry = Lake(workspace), Registry.of(Lake(workspace), NAME)
    with season.load(workspace, plan, LEAST_DAYS) as loaded:
        if (found := len(loaded.history.rows)) < LEAST_CONVERSIONS:
            raise TooEarlyError(
                f"Skipped bids, which need {LEAST_CONVERSIONS} conversions. There are {found}."
            )
        if not isinstance(incremental := loaded.model("incremental"), Fitted):
            raise InputError(
                "No conversion follows a touch. Are user ids written alike in each file?"
            )
        past = pasts.to_learn_from(loaded)
        channels = [
            name for name in _paid_channels(loaded) if name in past.history.touches.channels
        ]
        no_costs = pd.DataFrame(columns=["date", "channel", "campaign"]).assign(cost=0.0)
        books, notes = gaps.checked_books(Audit(workspace, plan, [plan.day]), loaded, no_costs)
        for note in notes:
            log.warning(note)
        details, watched = incremental.details(), 1 - books.gaps["conversions"].mean()
        anchors = Anchors.of(past, details[CHANNEL_EFFECTS], details[DELAY_CURVES], watched)
        observed = Examples.observed(past, channels, plan.settings.attribution.seed)
        tests = Examples.randomised(past, pasts.enrolled(loaded.source, past.history))
        learned, *tested = (own.take(~own.reserved(past)) for own in (observed, *tests))
        model = LiftModel.fit(
            past, anchors, learned, [t for t in tested if 0 < t.treated.sum() < len(t.treated)]
        )
        judged = observed.take(observed.reserved(past))
        converted = Outcomes(
            past.converts(judged.at, judged.until) * 1.0, np.ones(len(judged.until))
        )

        def lifts(version: str) -> Lifts:
            return Lifts(
                LiftModel.load(registry.path(version) / "model.npz"), past, anchors, observed
            )

        def chances(own: Lifts) -> Floats:
            chance, lift = own.of(past, judged)
            return chance + lift * judged.treated

        expected = chances(Lifts(model, past, anchors, observed))
        with registry.draft() as draft:
            model.save(draft / "model.npz")
            card: dict[str, object] = {
                "first_day": loaded.days[0],
                "auc": converted.auc(expected),
                "rows": len(learned.until),
            }
            card |= {
                "conversion_type": loaded.claims.type_name,
                **model.layout.model_dump(),
                **plan.provenance(),
            }
            (draft / "card.json").write_text(json.dumps(card, indent=1, default=str))
            version = registry.add(draft, plan.day)
        promotion.contest(
            lake,
            NAME,
            version,
            lambda rival: promotion.Paired(
                converted.losses(expected), converted.losses(chances(lifts(rival))), len(expected)
            ),
        )
        # A backfill does not bid with a model from its future.
        if registry.champion and day_of(registry.champion) <= plan.day:
            version = registry.champion
        staging, winner = Staging(lake, plan.run_id), lifts(version)
        staging.begin()
        constants, end = {"date": plan.day, "version": version}, loaded.history.end
        staging.add(LIFT_BIDS, LIFT_BIDS.schema.empty_table())
        staging.add(LIFT_QINI, gather(_qini(past, winner, tests), LIFT_QINI, **constants))
        kind, engine, whole = loaded.claims.type_name, engine_of(workspace), loaded.whole
        bidder = Bidder(whole, staging, winner, channels, _worth(loaded), kind, end, constants)
        list(engine.each(bidder, whole.shards(engine, pasts.first_needed(whole, end), end)))
    return plan


def _paid_channels(loaded: Season) -> list[str]:
    """Those with spend, where there is any; and none that is said to be unpaid."""
    source, rules = loaded.source, loaded.source.settings.channels
    names = sorted(loaded.history.touches.channels)
    if source.spend:
        costs = source.costs(
            f"date BETWEEN '{loaded.days[0]}' AND '{loaded.days[-1]}' AND cost > 0"
        )
        if (paid := sorted({*costs["channel"].to_pylist()})) and not {*names} & {*paid}:
            raise InputError(
                f"No channel has both spend ({gaps.named(paid)}) and touches "
                f"({gaps.named(names)}). Make their names agree, with `rename` under [channels]."
            )
        names = [name for name in names if name in (paid or names)]
    return [name for name in names if not matches(name, [*rules.direct, *(rules.unpaid or ())])]


def _worth(loaded: Season) -> float:
    """Of a conversion."""
    value = float(loaded.claims.rule.events.conversions.value[loaded.claims.rows].sum())
    if value <= 0:
        log.warning("Conversions have no value, so a bid is in conversions.")
    return value / len(loaded.history.rows) if value > 0 else 1


@dataclass(frozen=True)
class Bidder:
    """Stages the bids of any shard's recent users."""

    source: LakeLog
    staging: Staging
    lifts: Lifts
    channels: list[str]
    worth: float
    type_name: str
    end: int
    constants: dict[str, object]

    def __call__(self, shard: Sample) -> None:
        past = pasts.to_bid_on(self.source, shard, self.type_name, self.end)
        touches, people = past.history.touches, pasts.people(past.history)
        seen = np.unique(touches.user[touches.time >= self.end - SEEN_MICROS])
        ids = sql.arrow(people.db, f"SELECT person::VARCHAR FROM {people.codes} ORDER BY user")[0]
        for users, chance, by_channel in self.lifts.now(past, seen, self.channels):
            parts = (
                {name: pa.repeat(own, len(users)) for name, own in self.constants.items()}
                | {"user_id": ids.take(users), "channel": pa.repeat(channel, len(users))}
                | {"lift": lift, "bid": self.worth * lift.clip(0)}
                | {"value_bid": self.worth * (chance + lift)}
                for channel, lift in zip(self.channels, by_channel, strict=True)
            )
            for n, part in enumerate(parts):
                self.staging.add(LIFT_BIDS, pa.table(part), f"{shard.buyers.start}-{users[0]}-{n}")


def _qini(past: Past, lifts: Lifts, tests: list[Examples]) -> Iterator[pd.DataFrame]:
    """Of each channel's largest test."""
    largest = {test.channel[0]: test for test in sorted(tests, key=lambda test: len(test.until))}
    for channel, test in largest.items():
        test = test.take(test.reserved(past))
        if 0 < test.treated.sum() < len(test.treated):
            gain = qini(
                lifts.of(past, test)[1], test.treated, past.converts(test.at, test.until), SHARES
            )
            name = [past.history.touches.channels[channel]] * len(SHARES)
            yield pd.DataFrame(
                {"channel": name, "share": SHARES, "gain": gain, "random_gain": SHARES * gain[-1]}
            )


def check_bids(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, [plan.day])
    with audit.lake.connect() as db:
        for table in BID_RESULTS:
            audit.judge_table(
                db, table, Staging(audit.lake, plan.run_id).view(db, table), [], REPORT
            )
    conclude(audit)
    return plan


def publish(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake = Lake(workspace)
    staging = Staging(lake, plan.run_id)
    with lake.writing, lake.connect() as db:
        for table in BID_RESULTS:
            lake.replace_days(
                table, db.sql(f"FROM {staging.view(db, table)}").to_arrow_reader(), [plan.day]
            )
        plan.record(lake, "published")
    staging.discard()
    log.info("Published the lift bids of %s.", plan.day)
    return plan


STEPS = season.check_inputs, make_bids, check_bids, publish
PART = Part(
    "bids", [TOUCHPOINTS], season.PARTS_READ["bids"], {s.__name__: s for s in STEPS}, season.awaited
)
