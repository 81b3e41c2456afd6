"""Times each page of the report on a year of results for 200 channels and 500 campaigns.

The demo's results are copied out to that size, with a file for each day of each table.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.report.browser import PAGES, browser, opened
from touchline import clock, sql
from touchline.lake import Lake
from touchline.report import site
from touchline.tables import HOURLY_RESULTS, RESULTS
from touchline.tables.weekly import BID_RESULTS, BUDGET_RESULTS
from touchline.workspace import Workspace

CHANNEL_COPIES, CAMPAIGN_COPIES, DAYS = 34, 84, 365
# Only the last day has every tag, and only these days every hour.
WHOLE_DAYS = 14


def enlarged(workspace):
    lake = Lake(workspace)
    with sql.connect() as db:
        for table in (*RESULTS, *HOURLY_RESULTS, *BUDGET_RESULTS, *BID_RESULTS):
            stored, hourly = lake.open(table), table in HOURLY_RESULTS
            if not stored.days or table.name == "conversion_credit":  # which no page reads
                continue
            last, name = stored.days[-1], "campaign" if hourly else "channel"
            rows, copies = stored.on([last]).view(db), CAMPAIGN_COPIES if hourly else CHANNEL_COPIES
            renamed = f", if({name} LIKE '(%', {name}, {name} || '_' || copy) AS {name}" * (
                name in table.names
            )
            moved = ", as_of - to_days(back) AS as_of" * hourly
            kept = f"(back < {WHOLE_DAYS} OR hour(as_of) = 11)" if hourly else "true"
            kept += " AND (back = 0 OR tag = '(all)')" * ("tag" in table.names)
            ages = range(DAYS) if hourly or table in RESULTS else [0]
            for low in range(0, len(ages), 100):
                some = ages[low : low + 100]
                query = f"""
                    SELECT * EXCLUDE (copy, back) REPLACE (date - back AS date {renamed} {moved})
                    FROM (FROM {rows}, (SELECT unnest({list(some)}) AS back) WHERE {kept}),
                        range({copies if renamed else 1}) t(copy)"""
                days = [last - back * clock.DAY for back in some]
                lake.replace_days(table, db.sql(query).to_arrow_reader(), days)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(folder):
    if not (folder / "lake").exists():
        subprocess.run([sys.executable, "-m", "touchline.cli", "demo", folder], check=True)
    enlarged(workspace := Workspace.open(folder))
    print(f"touchline report: {seconds(lambda: site.write_file(workspace)):.0f} s")
    file = folder / "reports/report.html"
    print(f"{file.stat().st_size / 1e6:.0f} MB\n| page | query | drawing |\n| --- | --- | --- |")
    with browser(file.as_uri()) as page:
        page.goto(f"{file.as_uri()}#quality")
        for name, title in zip(site.PAGES, PAGES, strict=True):
            made = median(
                seconds(lambda n=name: site.page_json(workspace, n, {})) for _ in range(3)
            )
            print(f"| {title} | {made:.2f} | {seconds(lambda t=title: opened(page, t)):.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
