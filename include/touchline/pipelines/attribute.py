"""Attribution of one log, with no workspace."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from touchline import clock, sql
from touchline.attribution import outcome, resampling, roi
from touchline.attribution.credit import Claims
from touchline.attribution.experiments import Experiments
from touchline.attribution.history import History
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.log import ALL_TIME, Log
from touchline.attribution.models import any_fitted, make_model
from touchline.attribution.outcome import Outcome
from touchline.attribution.path_table import path_events
from touchline.errors import InputError, unknown
from touchline.pipelines.given import open_given
from touchline.pipelines.options import chosen_layouts, chosen_settings, present
from touchline.settings import Attribution
from touchline.tables import results
from touchline.tables.results import Grain
from touchline.tables.schema import Table

log = logging.getLogger(__name__)


def attribute(
    touches: Any,
    conversions: Any = None,
    *,
    models: str | Sequence[str] | None = None,
    lookback_days: float | None = None,
    view_lookback_days: float | None = None,
    identities: Any = None,
    spend: Any = None,
    holdouts: Any = None,
    lift_tests: Any = None,
    activity: Any = None,
    by: Grain = "channel",
    normalize: Literal["conversion", "global"] = "conversion",
    intervals: bool = False,
    seed: int | None = None,
    table: str | None = None,
    columns: Mapping[str, str] | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    max_bad_share: float | None = None,
    settings: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Credit each conversion to the channels that earned it.

    Args:
        touches: The touchpoints, or a table of paths. Each input is a file, a folder, a pandas
            frame, an Arrow table, or a list of them.
        conversions: By default, the rows of `touches` with a true `conversion` or a `value`.
        models: Such as `last_touch`, `markov_2` or `incremental`.
        lookback_days: How long a touch counts; 30 by default.
        view_lookback_days: The same for views.
        identities: Links from anonymous ids to users.
        spend: Adds cost, roi and cpa, over the days that `touches` spans.
        holdouts: Randomised tests, to which `incremental` is calibrated.
        lift_tests: Other tests' results, likewise.
        activity: Lists people who may never be touched.
        by: One row for each `channel`, `campaign` or `conversion`.
        normalize: `global` divides all conversions by a path model's weights, as
            ChannelAttribution does, rather than each one among its own channels.
        intervals: Adds 90% intervals, by resampling users.
        seed: Of the intervals and of `bagged_logistic`; 0 by default.
        table: Return what the models learned in place of credit, such as `transitions`.
        columns: Our column names, and yours. `conversions.timestamp` names one input's alone.
        timezone: Of times that name none; UTC by default.
        date_format: Such as `%d/%m/%Y`, where the file does not settle it.
        decimal: The decimal mark, where the file does not settle it.
        encoding: Of text files, where it is not detected.
        max_bad_share: The share of unusable rows that an input may have; 0.01 by default.
        settings: A touchline.toml, or its content as a dict. The other arguments override it.

    Raises:
        InputError: The input or an argument cannot be used. The message says why.
    """
    shape = _shape(by, table, normalize, intervals, spend is not None)
    named = [models] if isinstance(models, str) else models
    chosen = chosen_settings(
        settings,
        present(timezone=timezone, max_bad_share=max_bad_share),
        present(
            models=named,
            lookback_days=lookback_days,
            view_lookback_days=view_lookback_days,
            seed=seed,
        ),
    )
    fitted = any_fitted(chosen.attribution.models, chosen.attribution)
    reading = present(
        date_format=date_format, decimal=decimal, encoding=encoding, max_bad_share=max_bad_share
    )
    others = present(
        conversions=conversions,
        identities=identities,
        spend=spend,
        holdouts=holdouts,
        lift_tests=lift_tests,
        activity=activity,
    )
    with sql.connect() as db:
        source = open_given(
            db, touches, others, chosen_layouts(chosen, columns or {}, reading), chosen
        )
        if isinstance(source, Log):
            events, names = source.events(*ALL_TIME, everyone=fitted), chosen.attribution.models
        else:
            if intervals or by == "conversion":
                raise InputError(
                    "A table of paths has no users to resample, and no single conversions."
                )
            events, names = path_events(db, source, chosen), _timeless(chosen.attribution)
        names = list(dict.fromkeys(names))
        frames, remarks = [], []
        for claims, history in _claims(JourneyRule(events, chosen), source, intervals):
            for name in names:
                model = outcome.fit(name, chosen.attribution, history)
                remarks += outcome.remarks(name, model)
                draws = resampling.draws(chosen.attribution.seed) * intervals
                own = Outcome.of(name, claims.type_name, model, draws, normalize == "global")
                if table:
                    frames.append(own.named(outcome.details(model).get(shape, pd.DataFrame())))
                elif by == "channel":
                    frames.append(own.channels([own.sums(claims)])[0])
                else:
                    frames.append(own.credit(claims, by))
        for remark in dict.fromkeys(remarks):
            log.warning(remark)
        if not (gathered := outcome.gather(frames, shape)) and table:
            log.warning("None of %s has rows for %s.", ", ".join(names), table)
        rows = sql.register(db, gathered.drop_columns("date"))
        if isinstance(source, Log) and source.spend:
            keys = [name for name in ("channel", "campaign") if name in shape.names]
            rows = f"({_with_returns(source, rows, keys)})"
        return _frame(db, rows, shape, names, intervals)


def _shape(by: Grain, table: str | None, normalize: str, intervals: bool, spend: bool) -> Table:
    """The table to return, if the options fit together."""
    details = {detail.name: detail for detail in results.DETAILS}
    if by not in get_args(Grain):
        raise unknown("value of `by`", by, get_args(Grain))
    if normalize not in ("conversion", "global"):
        raise unknown("value of `normalize`", normalize, ["conversion", "global"])
    if table and table not in details:
        raise unknown("table", table, details)
    shape = details[table] if table else results.CREDIT_BY[by]
    if (intervals or normalize == "global") and shape is not results.CHANNEL_CREDIT:
        raise InputError("Intervals and global normalising are for credit by channel.")
    if spend and (table or by == "conversion"):
        raise InputError("Spend is set against credit by channel or by campaign.")
    return shape


def _timeless(rules: Attribution) -> list[str]:
    """The models for a table of paths. Only the default ones are left out without a word."""
    timed = [name for name in rules.models if make_model(name, rules).needs_times]
    if timed and "models" in rules.model_fields_set:
        raise InputError(
            f"{timed[0]} needs the time of each touch, which a table of paths lacks. "
            "Give the raw log, or choose a model such as markov or shapley."
        )
    return [name for name in rules.models if name not in timed]


def _claims(
    rule: JourneyRule, source: Log | str, intervals: bool
) -> Iterator[tuple[Claims, History]]:
    """Each type's conversions, and the whole log to learn from."""
    every = list(Claims.between(rule, *ALL_TIME))
    if not every:
        return
    touches, conversions = rule.events.touches, rule.events.conversions
    # A late refund does not mean that touches and conversions were logged for that long.
    logged = (touches.time, conversions.time[~conversions.refund])
    times = list(filter(len, logged)) or [conversions.time]
    start, end = int(min(map(np.min, times))), int(max(map(np.max, times))) + 1
    # A test that outlasts the log by a night, as one dated in days does, is over all the same.
    closing = end + clock.MICROS_PER_DAY
    tests = Experiments(source, start, closing) if isinstance(source, Log) else None
    for claims in every:
        known = tests.known_at(closing, claims.type_name, len(every) == 1) if tests else []
        yield claims, History(rule, claims.type, start, end, known, intervals)


def _frame(
    db: sql.Connection, rows: str, shape: Table, models: list[str], intervals: bool
) -> pd.DataFrame:
    hidden = [] if intervals else [column.name for column in results.INTERVALS]
    shown = [name for name in sql.columns(db, rows) if name not in hidden]
    order = [name for name in shape.key if name not in ("date", "model")]
    if "conversions" in shown:
        order.insert(0, "round(conversions, 9) DESC")
    return sql.arrow(
        db,
        f"""SELECT {", ".join(shown)} FROM {rows}
        ORDER BY conversion_type, list_position({sql.texts(models)}, model), {", ".join(order)}""",
    ).to_pandas()


def _with_returns(source: Log, credit: str, keys: Sequence[str]) -> str:
    zone = source.settings.timezone
    first, last = (
        f"(SELECT {sql.local_day(f'{end}(timestamp)', zone)} FROM {source.touchpoints})"
        for end in ("min", "max")
    )
    costs = sql.register(source.db, source.costs(f"date BETWEEN {first} AND {last}"))
    models = sql.texts(dict.fromkeys(source.settings.attribution.models))
    scopes = f"""(
        FROM (SELECT DISTINCT date FROM {costs}), (SELECT unnest({models}) AS model), (
            SELECT unnest(coalesce(list(DISTINCT conversion_type), ['{results.DEFAULT_TYPE}']))
                AS conversion_type
            FROM {credit}))"""
    return roi.with_returns(credit, costs, scopes, keys)
