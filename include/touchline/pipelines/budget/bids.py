"""The lift bids' part of the weekly job."""

import json
import logging
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from touchline import clock, sql
from touchline.arrays import Floats
from touchline.attribution.channels import matches
from touchline.attribution.models.base import Fitted
from touchline.attribution.people import People
from touchline.bidding.examples import Examples
from touchline.bidding.features import SEEN_MICROS, Past
from touchline.bidding.model import Anchors, LiftModel, Lifts
from touchline.bidding.uplift import qini
from touchline.ctr.outcomes import Outcomes
from touchline.errors import InputError
from touchline.lake import Lake, Staging
from touchline.pipelines import promotion
from touchline.pipelines.audit import REPORT, Audit
from touchline.pipelines.budget import gaps, season
from touchline.pipelines.budget.season import Season
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry, day_of
from touchline.pipelines.week import Part, Plan, TooEarlyError, conclude
from touchline.tables.results import CHANNEL_EFFECTS, DELAY_CURVES
from touchline.tables.sources import TOUCHPOINTS, USER_TAGS
from touchline.tables.weekly import BID_RESULTS, LIFT_BIDS, LIFT_QINI
from touchline.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "lift"
LEAST_DAYS, LEAST_CONVERSIONS = 14, 50
SHARES = np.linspace(0, 1, 21)


def make_bids(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    """Train a challenger, let it meet the champion, and stage the winner's bids."""
    lake, registry = Lake(workspace.lake), Registry.of(Lake(workspace.lake), NAME)
    with season.load(lake, plan, LEAST_DAYS) as loaded:
        if (found := len(loaded.history.rows)) < LEAST_CONVERSIONS:
            raise TooEarlyError(
                f"Skipped bids, which need {LEAST_CONVERSIONS} conversions. There are {found}."
            )
        if not isinstance(incremental := loaded.outcome("incremental").model, Fitted):
            raise InputError(
                "No conversion follows a touch. Are user ids written alike in each file?"
            )
        past, channels = Past(loaded.history, _tags(lake, plan, loaded)), _paid_channels(loaded)
        no_costs = pd.DataFrame(columns=["date", "channel", "campaign"]).assign(cost=0.0)
        books, notes = gaps.checked_books(Audit(workspace, plan, [plan.day]), loaded, no_costs)
        for note in notes:
            log.warning(note)
        details, watched = incremental.details(), 1 - books.gaps["conversions"].mean()
        anchors = Anchors.of(past, details[CHANNEL_EFFECTS], details[DELAY_CURVES], watched)
        observed = Examples.observed(past, channels, plan.settings.attribution.seed)
        tests = Examples.randomised(past, _enrolled(loaded))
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
            chance, lift = own.of(judged)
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
        for table, parts in {
            LIFT_BIDS: _bids(loaded, winner, channels),
            LIFT_QINI: _qini(past, winner, tests),
        }.items():
            staging.add(table, table.schema.empty_table())
            for rows in parts:
                dated = rows.append_column("date", pa.repeat(plan.day, len(rows)))
                staging.add(table, dated.append_column("version", pa.repeat(version, len(rows))))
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


def _people(loaded: Season) -> People:
    return cast(People, loaded.history.source.events.people)


def _tags(lake: Lake, plan: Plan, loaded: Season) -> pd.DataFrame:
    db = loaded.source.db
    rows = plan.snapshot.open(lake, USER_TAGS).view(db)
    names = [sql.name(name) for name in sql.columns(db, rows) if name not in USER_TAGS.table.names]
    since = f"timezone({sql.text(plan.settings.timezone)}, coalesce(date, '1971-01-01')::TIMESTAMP)"
    tagged = f"""(SELECT user_id, {since} AS timestamp, [{", ".join(names)}]::VARCHAR[] AS tags
        FROM {rows})"""
    standing = (
        f"last_value(tags[{n}] IGNORE NULLS) OVER so_far AS {name}"
        for n, name in enumerate(names, 1)
    )
    located = 'user AS "the user", time AS "since when"'  # no tag has a space in its name
    found = sql.arrow(
        db,
        f"""SELECT {", ".join([located, *standing])}
        FROM {_people(loaded).coded(loaded.source.persons(tagged))}
        WINDOW so_far AS (PARTITION BY user ORDER BY time, user_id = person, user_id)
        ORDER BY 1, 2, user_id = person, user_id""",
    )
    return found.to_pandas()


def _enrolled(loaded: Season) -> pd.DataFrame:
    """The members of each holdout that began within the season's reach."""
    source, history = loaded.source, loaded.history
    if not source.holdouts:
        return pd.DataFrame(columns=["test"])
    first, last = (sql.local_day(column, source.settings.timezone) for column in ("start", '"end"'))
    rows = sql.frame(
        source.db,
        f"""SELECT user, channel, {first} || ' ' || {last} AS period, bool_or(held_out) AS held_out,
            min(time) AS start, max(epoch_us("end")) AS stop
        FROM {_people(loaded).coded(source.enrolled)}
        WHERE time >= {history.start - clock.MICROS_PER_DAY} AND time < {history.end}
        GROUP BY ALL HAVING bool_or(held_out) = bool_and(held_out) ORDER BY ALL""",
    )
    rows["channel"] = rows["channel"].map(source.channel_names.resolve)
    return rows.assign(test=rows["channel"] + " " + rows["period"])


def _bids(loaded: Season, lifts: Lifts, channels: list[str]) -> Iterator[pa.Table]:
    history, people = loaded.history, _people(loaded)
    seen = np.unique(history.touches.user[history.touches.time >= history.end - SEEN_MICROS])
    ids = sql.arrow(people.db, f"SELECT person::VARCHAR FROM {people.codes} ORDER BY user")[0]
    value = history.source.events.conversions.value[loaded.claims.rows].sum() / len(history.rows)
    if value <= 0:
        log.warning("Conversions have no value, so a bid is in conversions.")
    worth = value if value > 0 else 1
    for users, chance, by_channel in lifts.now(seen, channels):
        names = ids.take(users)
        parts = (
            {"user_id": names, "channel": pa.repeat(channel, len(users)), "lift": lift}
            | {"bid": worth * lift.clip(0), "value_bid": worth * (chance + lift)}
            for channel, lift in zip(channels, by_channel, strict=True)
        )
        yield from map(pa.table, parts)


def _qini(past: Past, lifts: Lifts, tests: list[Examples]) -> Iterator[pa.Table]:
    """Of each channel's largest test."""
    largest = {test.channel[0]: test for test in sorted(tests, key=lambda test: len(test.until))}
    for channel, test in largest.items():
        test = test.take(test.reserved(past))
        if 0 < test.treated.sum() < len(test.treated):
            gain = qini(lifts.of(test)[1], test.treated, past.converts(test.at, test.until), SHARES)
            name = [past.history.touches.channels[channel]] * len(SHARES)
            yield pa.table(
                {"channel": name, "share": SHARES, "gain": gain, "random_gain": SHARES * gain[-1]}
            )


def check_bids(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    audit = Audit(workspace, plan, [plan.day])
    with sql.connect() as db:
        for table in BID_RESULTS:
            audit.judge_table(
                db, table, Staging(audit.lake, plan.run_id).view(db, table), [], REPORT
            )
    conclude(audit)
    return plan


def publish(workspace: Workspace, plan: Plan, track: Track = untracked) -> Plan:
    lake = Lake(workspace.lake)
    staging = Staging(lake, plan.run_id)
    with lake.writing, sql.connect() as db:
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
