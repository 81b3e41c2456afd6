"""The pages as JSON: one at a time for Airflow, or all that fit in a single file."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from touchline import clock
from touchline.lake import Lake
from touchline.report import attribution, budget, campaigns, ctr, overview, quality
from touchline.report.shelf import Shelf
from touchline.storage import replacing
from touchline.workspace import Workspace

PAGES = {
    "overview": overview.page,
    "attribution": attribution.page,
    "campaigns": campaigns.page,
    "ctr": ctr.page,
    "budget": budget.page,
    "quality": quality.page,
}
STATIC = files("touchline.report") / "static"
SCRIPTS = "echarts.min.js", "format.js", "chart.js", "table.js", "report.js"
# In a file, each of these choices has so many of its options, with the others at their defaults.
IN_A_FILE = {"period": 5, "type": 5, "campaign": 40, "run": 10, "version": 5}
POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"


def page_json(
    workspace: Workspace,
    name: str,
    asked: Mapping[str, str],
    names: Sequence[str] = (),
    own: str = "",
) -> str:
    """`names` are those of the workspaces to choose from, and `own` is this one's."""
    with Lake(workspace).connect() as db:
        return _json(
            _made(Shelf(db, workspace), name, asked) | {"workspaces": names, "workspace": own}
        )


def live_html() -> str:
    scripts = "".join(f'<script src="static/{name}" defer></script>' for name in SCRIPTS)
    head = f'<link rel="stylesheet" href="static/report.css">{scripts}'
    return _html(f"{POLICY}; script-src 'self'; connect-src 'self'", head, "")


def write_file(workspace: Workspace, path: Path | None = None) -> Path:
    made: dict[str, list[dict[str, Any]]] = {}
    with Lake(workspace).connect() as db:
        shelf = Shelf(db, workspace, anonymous=True)
        for name in PAGES:
            made[name] = [first := _made(shelf, name, {})]
            for choice in first["choices"]:
                others = choice["options"][1 : IN_A_FILE.get(choice["name"], 1)]
                made[name] += [_made(shelf, name, {choice["name"]: value}) for value, _ in others]
    # No `<` is left in the data, so no name can end its element.
    data = _json(made).replace("<", "\\u003c")
    scripts = "".join(f"<script>{_text(name)}</script>" for name in SCRIPTS)
    body = f'<script type="application/json" id="pages">{data}</script>{scripts}'
    html = _html(
        f"{POLICY}; script-src 'unsafe-inline'", f"<style>{_text('report.css')}</style>", body
    )
    with replacing(path := path or workspace.root / "reports" / "report.html") as unfinished:
        unfinished.write_text(html, "utf-8")
    return path


def _made(shelf: Shelf, name: str, asked: Mapping[str, str]) -> dict[str, Any]:
    page, zone = PAGES[name](shelf, asked), shelf.zone
    return {
        "blocks": page.blocks,
        "choices": [asdict(c) | {"options": list(c.options.items())} for c in page.choices],
        "coloured": shelf.coloured,
        "footer": f"{shelf.workspace.root.name}, as of {shelf.local(clock.now())} {zone}.",
    }


def _json(value: Any) -> str:
    def plain(part: Any) -> Any:
        if isinstance(part, float):
            return float(f"{part:.12g}") if math.isfinite(part) else None
        if isinstance(part, dict):
            return {key: plain(item) for key, item in part.items()}
        return list(map(plain, part)) if isinstance(part, list | tuple) else part

    return json.dumps(plain(value), default=str, separators=(",", ":"))


def _html(policy: str, head: str, body: str) -> str:
    return Template(_text("index.html")).substitute(policy=policy, head=head, body=body)


def _text(name: str) -> str:
    return (STATIC / name).read_text("utf-8")
