"""Attribution of one log, with no workspace."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import pyarrow as pa

from touchline import sql
from touchline.attribution import roi
from touchline.attribution.credit import Claims
from touchline.attribution.journeys import JourneyRule
from touchline.attribution.log import ALL_TIME, Log, conversions_among
from touchline.attribution.models import make_model
from touchline.errors import InputError, unknown
from touchline.pipelines.given import read_given
from touchline.settings import Layout, Settings
from touchline.tables import SOURCES, results
from touchline.tables.results import Grain
from touchline.workspace import read_settings


def attribute(
    touches: Any,
    conversions: Any = None,
    *,
    models: str | Sequence[str] | None = None,
    lookback_days: float | None = None,
    view_lookback_days: float | None = None,
    identities: Any = None,
    spend: Any = None,
    by: Grain = "channel",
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
        touches: The touchpoints. Each input is a file, a folder, a pandas frame, an Arrow table,
            or a list of them.
        conversions: By default, the rows of `touches` with a true `conversion` or a `value`.
        models: Such as `last_touch` or `linear`.
        lookback_days: How long a touch counts; 30 by default.
        view_lookback_days: The same for views.
        identities: Links from anonymous ids to users.
        spend: Adds cost, roi and cpa, over the days that `touches` spans.
        by: One row for each `channel`, `campaign` or `conversion`.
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
    if by not in get_args(Grain):
        raise unknown("value of `by`", by, get_args(Grain))
    if spend is not None and by == "conversion":
        raise InputError("Spend is set against channels or campaigns, not single conversions.")
    chosen = _settings(
        settings,
        general=_set(timezone=timezone, max_bad_share=max_bad_share),
        attribution=_set(
            models=[models] if isinstance(models, str) else models,
            lookback_days=lookback_days,
            view_lookback_days=view_lookback_days,
        ),
    )
    made = {name: make_model(name, chosen.attribution) for name in chosen.attribution.models}
    inputs = _set(touchpoints=touches, conversions=conversions, identities=identities, spend=spend)
    reading = _set(
        date_format=date_format, decimal=decimal, encoding=encoding, max_bad_share=max_bad_share
    )
    with sql.connect() as db:
        log = _open_log(db, inputs, _layouts(chosen, columns or {}, reading), chosen)
        rule = JourneyRule(log.events(*ALL_TIME), chosen)
        parts = [
            claims.credit(model).by(by, model=name)
            for claims in Claims.between(rule, *ALL_TIME)
            for name, model in made.items()
        ]
        return _frame(log, parts, by)


def _set(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _settings(base: Any, general: dict[str, Any], attribution: dict[str, Any]) -> Settings:
    if isinstance(base, str | os.PathLike):
        base = read_settings(Path(base)).model_dump(exclude_unset=True)
    merged = {**(base or {}), **general}
    merged["attribution"] = {**merged.get("attribution", {}), **attribution}
    return Settings.parse(merged, "the options")


def _layouts(
    settings: Settings, columns: Mapping[str, str], options: dict[str, Any]
) -> dict[str, Layout]:
    known = {name: None for source in SOURCES.values() for name in source.names}
    known |= {f"{s.name}.{name}": None for s in SOURCES.values() for name in s.names}
    if strange := columns.keys() - known.keys():
        raise unknown("column", min(strange), (name for name in known if "." not in name))
    folders = {str(name): folder for name, folder in settings.sources.items()}
    layouts = {}
    for name, source in SOURCES.items():
        layout = folders.get(name, Layout()).model_dump(exclude={"until"}) | options
        for field in source.names:
            if theirs := columns.get(f"{name}.{field}") or columns.get(field):
                layout["columns"][field] = theirs
        layouts[name] = settings.completed(Layout.parse(layout, "the options"))
    return layouts


def _open_log(
    db: sql.Connection, inputs: dict[str, Any], layouts: dict[str, Layout], settings: Settings
) -> Log:
    if "touchpoints" not in inputs:
        raise InputError("Give the touches as a path, a pandas frame or an Arrow table.")
    # One mapping serves every input, so a mapped column need only be in one of them.
    mapped = {field: title for name in inputs for field, title in layouts[name].columns.items()}
    excused = mapped if len(inputs) > 1 else {}
    read = {n: read_given(db, inputs[n], SOURCES[n], layouts[n], excused) for n in inputs}
    if missing := mapped.keys() - {field for given in read.values() for field in given.fields}:
        raise InputError(f"No input has a column {mapped[min(missing)]!r} for {min(missing)}.")
    touches, rows = read["touchpoints"], {name: given.rows for name, given in read.items()}
    if "conversions" not in rows:
        if not touches.fields & {"conversion", "value"}:
            raise InputError(
                "The log has no `conversion` or `value` column. Map yours with "
                "--column value=NAME, or give the conversions with --conversions FILE."
            )
        rows["conversions"] = conversions_among(db, touches.converting, touches.rows)
    return Log(db, settings, touch_fields=touches.fields, **rows)


def _frame(log: Log, parts: list[pa.Table], by: Grain) -> pd.DataFrame:
    db, shape, models = log.db, results.CREDIT_BY[by], log.settings.attribution.models
    empty = shape.schema.empty_table().drop_columns("date")
    credit = sql.register(db, pa.concat_tables(parts or [empty]))
    keys = [name for name in ("conversion_id", "channel", "campaign") if name in shape.names]
    shown = [name for name in empty.column_names if name not in ("conversion_type", "refund")]
    if by != "conversion":
        shown.append("NULL::DOUBLE AS weight")
    if log.spend:
        credit = f"({_with_returns(log, credit, keys)})"
        shown += ["cost", "roi", "cpa"]
    shown += [name for name in ("conversion_type", "refund") if name in shape.names]
    order = [*keys, "refund"] if by == "conversion" else ["round(conversions, 9) DESC", *keys]
    frame: pd.DataFrame = sql.arrow(
        db,
        f"""SELECT {", ".join(shown)} FROM {credit}
        ORDER BY conversion_type, list_position({sql.texts(models)}, model), {", ".join(order)}""",
    ).to_pandas()
    return frame


def _with_returns(log: Log, credit: str, keys: Sequence[str]) -> str:
    zone = log.settings.timezone
    first, last = (
        f"(SELECT {sql.local_day(f'{end}(timestamp)', zone)} FROM {log.touchpoints})"
        for end in ("min", "max")
    )
    costs = sql.register(log.db, log.costs(f"date BETWEEN {first} AND {last}"))
    models = sql.texts(dict.fromkeys(log.settings.attribution.models))
    scopes = f"""(
        FROM (SELECT DISTINCT date FROM {costs}), (SELECT unnest({models}) AS model), (
            SELECT unnest(coalesce(list(DISTINCT conversion_type), ['{results.DEFAULT_TYPE}']))
                AS conversion_type
            FROM {credit}))"""
    return roi.with_returns(credit, costs, scopes, keys)
