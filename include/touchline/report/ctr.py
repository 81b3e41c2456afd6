"""The click model: how good the champion is, and how it came to be the champion."""

from collections.abc import Mapping

from touchline.ctr.card import Card
from touchline.pipelines.registry import Registry
from touchline.report import blocks
from touchline.report.blocks import Axis, Block, Column, Page, Series, points
from touchline.report.shelf import Shelf
from touchline.tables.weekly import CTR_PERFORMANCE, PROMOTIONS

STAGES = {"base": "Base model", "blend": "Blend", "final": "Final"}


def page(shelf: Shelf, asked: Mapping[str, str]) -> Page:
    registry = Registry.of(shelf.lake, "ctr")
    if not (champion := registry.champion):
        return Page([shelf.lacking("click model", ["ad_logs"], "weekly")])
    others = {name: name for name in reversed(registry.versions) if name != champion}
    version = blocks.chosen(
        asked, "version", "Version", {champion: f"{champion} (champion)"} | others
    )
    card = Card.model_validate_json((registry.path(version.value) / "card.json").read_bytes())
    fit, bands = card.fit, [dict(band) for band in card.calibration]
    headline = blocks.figures(
        [
            ("AUC: 0.5 is chance, 1 is perfect", fit.auc, "precise"),
            ("Clicks expected in rows it never saw", fit.expected_clicks, "count"),
            ("Clicks that came", fit.clicks, "count"),
            ("Rows in its log", card.rows, "count"),
        ]
    )
    top = max(max(band["predicted"], band["observed"]) for band in bands)
    calibration = blocks.chart(
        "Do its chances come true?",
        Axis("Predicted click rate", "percent"),
        Axis("Observed click rate", "percent"),
        [
            Series("Perfect", [(0, 0), (top, top)], "dashed", "muted"),
            Series("A tenth of the rows", points(bands, "predicted", "observed"), "dots"),
        ],
    )
    importance = blocks.table(
        "What it goes by",
        [{"column": name, "shift": shift} for name, shift in card.importance.items()],
        Column("column", "Column"),
        Column("shift", "Shift in log odds when shuffled", "ratio", bar=True),
    )
    failures = [blocks.line(f"{name} failed: {why}", "failed") for name, why in card.failed.items()]
    found = [headline, *failures, blocks.beside(calibration, importance), _scores(card)]
    return Page([*found, blocks.heading("Week by week"), *_history(shelf)], [version])


def _scores(card: Card) -> Block:
    rows = [
        dict(score)
        | {"stage": STAGES[score.stage], "used": "used" if score.used else None}
        | {"skill": None if score.auc is None else score.auc - 0.5}
        for score in reversed(card.scores)
    ]
    return blocks.table(
        "Each model and stage",
        rows,
        *(Column("stage", "Stage"), Column("model", "Model"), Column("auc", "AUC", "precise")),
        Column("skill", "Above chance", "precise", bar=True),
        Column("log_loss", "Log loss", "precise"),
        Column("used", "In scoring", "badge"),
        about="On rows that none saw. A lower log loss is better. “calibrated” is the whole model.",
    )


def _history(shelf: Shelf) -> list[Block]:
    weeks = shelf.rows(f"FROM {shelf.view(CTR_PERFORMANCE)} WHERE NOT replay ORDER BY date")
    series = [
        Series("Expected", points(weeks, "date", "expected_clicks")),
        Series("Real", points(weeks, "date", "clicks"), "dots", 1),
    ]
    axes = Axis("Week to", "date"), Axis("Clicks since it was trained", "count")
    real = [blocks.chart("How the champion really did", *axes, series)] * bool(weeks)
    return [*real, promotions(shelf, "ctr")]


def promotions(shelf: Shelf, model: str) -> Block:
    rows = shelf.rows(
        f"FROM {shelf.view(PROMOTIONS)} WHERE model = '{model}' ORDER BY recorded_at DESC"
    )
    columns = Column("version", "Version"), Column("decision", "Decision", "badge")
    return blocks.table(
        f"Champions of the {model} model", rows, *columns, Column("reason", "Because")
    )
