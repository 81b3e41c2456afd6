"""The manual's commands, Python and SQL, run as they are written."""

import re
import shlex
import subprocess
from datetime import date

import pandas as pd
import pytest

from tests.ctr.logs import company_log
from tests.support import CHECKOUT, march
from touchline import clock
from touchline.calendar import Calendar
from touchline.simulate.exports import as_logs, product_logs
from touchline.simulate.markets import simulate_market
from touchline.simulate.product import Product

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# Other tests run these: the installed copy's, and those of Compose.
ELSEWHERE = re.compile(r"make |\S*touchline up")


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def lay_out(home):
    """The files that the examples name."""
    logs = as_logs(simulate_market("additive", 2500, 45, 1), pd.Timestamp("2026-02-16T00:00Z"), 1)
    days = clock.days_from(date(2026, 2, 27), march(2))
    logs |= product_logs(Product(800, days, Calendar(), seed=1), "UTC")
    (home / "exports").mkdir()
    exported = {"visits": "touchpoints", "orders": "conversions", "costs": "spend"}
    for name, source in (
        exported | {"campaign": "campaign_events", "sessions": "activity"}
    ).items():
        logs[source].to_csv(home / f"exports/{name}-1.csv", index=False)
    touches, orders, clicks = logs["touchpoints"], logs["conversions"], company_log(800)
    files = {
        "log": pd.concat([touches, orders]).rename(columns={"user_id": "CUSTOMERID"}),
        "touches": touches.rename(columns={"user_id": "customer"}),
        "orders": orders.assign(paid_at=orders["timestamp"]),
        "spend": logs["spend"],
        "clicks": clicks,
        "ads": clicks.drop(columns="click"),
        "candidates": clicks.drop(columns="click").assign(query_id=clicks.index // 4),
        "returns": pd.DataFrame({"channel": ["a", "b"], "roi": [2, 3], "max_spend": 20_000}),
        "paths": pd.DataFrame({"path": ["a > b", "b"], "total_conversions": 3, "total_null": 9}),
    }
    for folder in (home, home / "growth"):
        folder.mkdir(exist_ok=True)
        touches.to_parquet(folder / "touches.parquet")
        for name, rows in files.items():
            rows.to_csv(folder / f"{name}.csv", index=False)
    return {"touches": touches, "conversions": orders, "ads": files["ads"]}


@pytest.mark.long
def test_every_example_runs(tmp_path, monkeypatch, cli):
    names, commands = lay_out(tmp_path), 0
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for page in PAGES:
        for block in blocks(page, "sh"):
            for line in re.split(r"\n| && ", block.replace("\\\n", "").strip()):
                program, *words = shlex.split(line, comments=True)
                if program == "cd":
                    monkeypatch.chdir(*words)
                elif program == "touchline" and not ELSEWHERE.match(line):
                    cli(*words)
                    commands += 1
                elif not ELSEWHERE.match(line):
                    subprocess.run(["bash", "-c", line], check=True)
        for block in blocks(page, "python"):
            exec(block, names)
        for block in blocks(page, "sql"):
            assert cli.rows("query", block)
    assert commands > 20


def test_the_snowplow_mapping(site):
    [settings] = (text for text in blocks(CHECKOUT / "docs/logs.md", "toml") if "snowplow" in text)
    site.configure(settings, attribution="models = ['linear']")
    events = """
        event,event_id,derived_tstamp,domain_userid,user_id,mkt_medium,mkt_campaign,refr_medium,tr_orderid,tr_total,tr_currency
        page_view,e1,2026-03-01 08:00:00.120,phone,,cpc,spring,search,,,
        page_view,e2,2026-03-01 08:01:00.000,phone,jo,,,internal,,,
        page_ping,e3,2026-03-01 08:02:00.000,phone,jo,cpc,spring,search,,,
        page_view,e4,2026-03-01 19:00:00.000,laptop,jo,,,,,,
        page_view,e5,2026-03-01 19:05:00.000,laptop,jo,,,social,,,
        transaction,e6,2026-03-01 19:10:00.000,laptop,jo,,,,o-1,90.00,EUR
    """
    site.drop("snowplow/events.csv", events.rstrip(" "))
    site.run(march(1))
    assert site.credit(column="value", model="linear") == {"cpc": 30, "direct": 30, "social": 30}
