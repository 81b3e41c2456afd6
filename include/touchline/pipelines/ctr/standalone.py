"""Training on one click log, and scoring another, with no workspace."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from touchline import clock, sql
from touchline.ctr.log import DEPTH, HOUR, POSITION, WEEKDAY, ClickLog, key
from touchline.ctr.models import MODELS
from touchline.ctr.roles import refuse_rounded_ids
from touchline.ctr.survey import USABLE, rules
from touchline.engine import Engine, engine_of
from touchline.errors import InputError, unknown
from touchline.ingest import click_logs, inbox
from touchline.lake import Lake
from touchline.pipelines import given
from touchline.pipelines.ctr import fitting
from touchline.pipelines.ctr.version import SIDE_TABLES, Version, write_card
from touchline.pipelines.options import lone_layout, present
from touchline.pipelines.progress import Track, untracked
from touchline.pipelines.registry import Registry
from touchline.settings import Ctr, Role
from touchline.tables.ads import AD_LOGS, CANDIDATES
from touchline.tables.schema import further_name
from touchline.workspace import SETTINGS_FILE, Workspace

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
MEMORY = "1.6GiB"  # for DuckDB, as in a workspace
QUERY_COLUMNS = ("query_id", "query")


def train_ctr(
    log: Any,
    out: Folder,
    *,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, Role] | None = None,
    seed: int | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    max_bad_share: float | None = None,
    track: Track = untracked,
) -> pd.DataFrame:
    """Train a click model, and make it the champion in the folder `out`.

    Args:
        log: A file, a folder, a pandas frame, an Arrow table, or a list of them. KDD Cup 2012's
            token and profile files are read if they lie beside a file.
        out: It keeps every version.
        columns: Our column names, and yours, such as `{"click": "tapped"}`.
        roles: `id`, `number`, `text` or `ignore`, for any column whose role is not to be inferred.
        seed: 0 by default.
        timezone: Of times that name none, and of the hour of the day; UTC by default.
        date_format, decimal, encoding, max_bad_share: As in `attribute`.

    Returns:
        Each model's and each stage's AUC and log loss, on rows that it never saw.

    Raises:
        InputError: The input or an argument cannot be used. Any champion stays as it was.
    """
    folder = Path(out).expanduser()
    if (folder / SETTINGS_FILE).exists():
        raise InputError(f"{folder} is a workspace, whose model `touchline run weekly` trains.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the model.")
    settings = Ctr.parse(present(roles=roles, seed=seed), "the options")
    options = present(columns=columns, timezone=timezone, date_format=date_format, decimal=decimal)
    layout = lone_layout(options | present(encoding=encoding, max_bad_share=max_bad_share))
    with sql.connect(MEMORY) as db:
        parts, sides = _parts(db, log, "test")
        rows = given.read_all(db, parts, AD_LOGS, layout, (), located=True).rows
        clicks = ClickLog(db, rows, **sides, zone=layout.timezone or "UTC")
        for rule in rules(clicks, settings):
            for row in rule.offenders(clicks)[:1]:
                where = f"{row['file']}, line {row['line']}"
                raise InputError(f"{where}: {rule.why}, in {row['rows']:,} rows. {rule.advice}")
        clicks = clicks.where(USABLE)
        found, encoder, lessons = fitting.features(clicks, settings, reserve=False)
        trained, failed = fitting.base_models(lessons, MODELS, clicks.engine, track)
        model, judged = fitting.blend(encoder, lessons, trained)
        card = write_card(clicks, found, model, judged, settings, failed)
        card.layout, registry = options, Registry(folder)
        with registry.draft() as draft:
            Version(draft).save(model, card, clicks)
            registry.promote(registry.add(draft, clock.now().date()))
    logger.info("Version %s is now the champion in %s.", registry.champion, folder)
    return pd.DataFrame(map(dict, card.scores))


def predict_ctr(
    model: Folder,
    log: Any,
    *,
    rank: bool = False,
    by: str | None = None,
    version: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Each row's chance of a click, as `ctr`, in the log's order.

    Args:
        model: A folder that `train_ctr` wrote, or a workspace.
        log: As in `train_ctr`. It needs no clicks, and may lack columns.
        rank: Score every ad as if it were shown first, and add its `rank` within its query.
        by: The column that names the query; by default `query_id` or `query`, if there is one.
        version: By default the champion.
        columns: By default those given for training.
        date_format, decimal, encoding: As in `attribute`.

    Raises:
        InputError: The input or an argument cannot be used.
    """
    chosen = Version(Registry.at(model, "ctr").path(version))
    card, names = chosen.card, [column.name for column in chosen.model.encoder.columns]
    options = present(date_format=date_format, decimal=decimal, encoding=encoding)
    mapped = card.layout.get("columns", {})
    selected = card.layout.get("select", {}).items()
    options["columns"] = mapped | dict(columns or {})
    options["select"] = {name: how for name, how in selected if name not in ("click", "impression")}
    options["timezone"] = card.layout.get("timezone", card.settings["timezone"])
    # No row may go missing, for results are matched to rows by their order.
    layout = lone_layout(card.layout | options | {"max_bad_share": 0})
    workspace = Workspace.found(model)
    engine = engine_of(workspace) if workspace else Engine()
    with Lake(workspace).connect() if workspace else sql.connect(MEMORY) as db:
        parts, sides = _parts(db, log, "training")
        scored, is_list = [], isinstance(log, list | tuple)
        for part in parts if is_list or len(parts) == 1 else sorted(parts):
            read = given.read_all(db, [part], CANDIDATES, layout, mapped, located=True)
            refuse_rounded_ids(db, read.rows, chosen.model.encoder.columns)
            ads = chosen.completed(
                ClickLog(db, read.rows, **sides, zone=card.settings["timezone"], engine=engine)
            )
            _remark_on_absent(names, ads, "timestamp" in read.fields)
            placed = _as_if_first(ads, chosen) if rank or by else ads
            frame = chosen.model.scored(placed).select(["ctr"]).to_pandas()
            scored.append(frame.assign(query=_queries(ads, by)) if rank or by else frame)
    frame = pd.concat(scored, ignore_index=True)
    if rank or by:
        ranks = frame.groupby(frame.pop("query"))["ctr"].rank("first", ascending=False)
        frame["rank"] = ranks.astype(int)
    return frame.set_axis(log.index) if isinstance(log, pd.DataFrame) else frame


def _parts(db: sql.Connection, log: Any, unwanted: str) -> tuple[list[Any], dict[str, Any]]:
    """The log's files or frames, and the side tables that lie beside them.

    Of a folder with both the contest's training file and its test file, one is `unwanted`.
    """
    parts = given.parts(log, AD_LOGS)
    files = [part for part in parts if isinstance(part, Path)]
    beside = sorted(
        path
        for folder in {file.parent for file in files}
        for path in folder.iterdir()
        if click_logs.stem(path) in click_logs.COMPANIONS and inbox.readable(path)
    )
    sides = {
        name: given.read_all(db, own, source, lone_layout({}), ()).rows
        for name, source in SIDE_TABLES.items()
        if (
            own := [
                path for path in beside if click_logs.COMPANIONS[click_logs.stem(path)] is source
            ]
        )
    }
    left_out = {*click_logs.COMPANIONS}
    if {"training", "test"} <= set(map(click_logs.stem, files)):
        left_out.add(unwanted)
    parts = [p for p in parts if not (isinstance(p, Path) and click_logs.stem(p) in left_out)]
    if not parts:
        raise InputError("That is a token or profile file. Name the log that lies beside it.")
    return parts, sides


def _remark_on_absent(names: list[str], ads: ClickLog, timed: bool) -> None:
    wanted = [name for name in names if " " not in name]  # the others are derived
    untimed = ["timestamp"] * (not timed and (HOUR in names or WEEKDAY in names))
    absent = ", ".join([name for name in wanted if name not in ads.names] + untimed)
    if not {*wanted} & {*ads.names}:
        raise InputError(
            f"The log has none of the model's columns: {absent}. Map them with --column."
        )
    if absent:
        logger.warning("The log lacks %s, which the model takes as unknown.", absent)


def _as_if_first(ads: ClickLog, version: Version) -> ClickLog:
    """At the top position, on a page of the median depth."""
    scales = version.model.encoder.scales
    places = {
        name: np.interp(rank, scales[name].ranks, scales[name].values) if name in scales else None
        for name, rank in ((POSITION, 0), (DEPTH, 0.5))
    }
    if places[POSITION] is None and any(c.name == POSITION for c in version.model.encoder.columns):
        logger.warning("Positions are not numbers, so each ad is scored at an unknown one.")
    fixed = {n: "NULL::VARCHAR" if at is None else f"'{round(at)}'" for n, at in places.items()}
    kept = [sql.name(name) for name in sql.columns(ads.db, ads.rows) if name not in fixed]
    selected = ", ".join([*kept, *(f"{value} AS {name}" for name, value in fixed.items())])
    return replace(ads, rows=f"(SELECT {selected} FROM {ads.rows})")


def _queries(ads: ClickLog, by: str | None) -> Any:
    if by and further_name(by) not in ads.own_names:
        raise unknown("column", by, ads.own_names)
    names = [further_name(by)] if by else [name for name in QUERY_COLUMNS if name in ads.own_names]
    if not names:
        logger.warning("No column names the query, so all rows are ranked together. See --by.")
    query = key(sql.name(names[0])) if names else "0"
    return sql.arrow(ads.db, f"SELECT {query} FROM {ads.rows} ORDER BY line")[0].to_numpy()
