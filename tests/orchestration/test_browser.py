"""Airflow's own UI, in a real browser: its forms, a backfill, and the report in its navigation."""

import json
from datetime import date

import httpx
import pytest

from tests.ctr.logs import company_log
from tests.orchestration.live import DAILY, HOURLY, WEEKLY, Up, until
from tests.pipelines.test_weekly_budget import small_logs
from tests.report.browser import PAGES, browser, opened
from touchline.ctr.models import MODELS
from touchline.report.site import SCRIPTS


def submit(page, up, dag, fields, backfill=None):
    page.goto(f"{up.api.base_url}/dags/{dag}")
    page.get_by_test_id("trigger-dag-button").click()
    dialog = page.get_by_role("dialog")
    if backfill:
        dialog.get_by_text("Backfill", exact=True).click()
        for field, day in zip(
            dialog.get_by_test_id("datetime-input").all(), backfill, strict=False
        ):
            field.click()
            page.locator("input[placeholder='YYYY/MM/DD']:visible").fill(f"{day:%Y/%m/%d}")
            page.locator("input[placeholder='HH:mm']:visible").fill("00:00")
            dialog.get_by_text("Date Range").click()
            page.locator("input[placeholder='HH:mm']:visible").wait_for(state="hidden")
        dialog.get_by_text("runs will be triggered").wait_for()
        dialog.get_by_role("button", name="Run Backfill").click()
    else:
        for name, value in fields.items():
            field = dialog.locator(f"[name=element_{name}]")
            field.fill(value)
            field.blur()
        dialog.get_by_test_id("trigger-dag-submit").click()
    dialog.wait_for(state="hidden")
    page.goto("about:blank")  # a running DAG's animations would take half a core


@pytest.mark.long
def test_forms_and_a_backfill_fill_the_report_which_only_a_login_opens(site):
    site.configure("[budget]\nmodel = 'last_touch'")
    with Up(site.root) as up, browser(str(up.api.base_url)) as page:
        # With no data yet, the scheduled hourly and weekly runs skip their tasks.
        assert [up.finished("scheduled", dag=dag)[0] for dag in (HOURLY, WEEKLY)] == ["success"] * 2
        site.fill(small_logs() | {"ad_logs": company_log(2000)})
        events = "".join(f"u{n},2026-02-20 08:00,春节,exposure\n" for n in range(77))
        site.drop("campaign_events/1.csv", f"user_id,timestamp,campaign,event\n{events}")

        routes = [
            "",
            "pages/overview",
            "static/report.css",
            f"static/{SCRIPTS[0]}",
            "docs",
            "openapi.json",
        ]
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "_token=wrong"}):
            urls = (f"{up.api.base_url}/touchline/{route}" for route in routes)
            assert {httpx.get(u, headers=headers, trust_env=False).status_code for u in urls} == {
                401
            }

        page.goto(f"{up.api.base_url}/auth/login/")
        page.locator("input[name=username]").fill("admin")
        password = json.loads((up.home / "passwords.json").read_text())["admin"]
        page.locator("input[name=password]").fill(password)
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Touchline", exact=True).wait_for()

        submit(page, up, DAILY, {}, backfill=(date(2026, 2, 23), date(2026, 2, 24)))
        submit(page, up, DAILY, {"day": "2026-02-25"})
        submit(page, up, HOURLY, {"hour": "2026-02-20T11:00"})
        assert up.finished("backfill", 2) == ["success"] * 2
        assert [up.finished("manual", dag=dag) for dag in (DAILY, HOURLY)] == [["success"]] * 2
        submit(page, up, WEEKLY, {"day": "2026-02-25", "total": "150"})

        # A folder where one base model's file belongs makes its task fail for real.
        [staged] = until(lambda: list(site.root.glob("lake/_staging/*/survey.npz")))
        staged.with_name("naive_bayes.npz").mkdir()
        assert up.finished("manual", seconds=600, dag=WEEKLY) == ["failed"]
        tasks = up.get(f"/api/v2/dags/{WEEKLY}/dagRuns/~/taskInstances", task_id="ctr.base_models")
        states = {
            t["rendered_map_index"]: t["state"]
            for t in tasks["task_instances"]
            if t["map_index"] >= 0
        }
        assert states == dict.fromkeys(MODELS, "success") | {"naive_bayes": "failed"}

        page.goto(str(up.api.base_url))
        page.get_by_role("link", name="Touchline", exact=True).wait_for()
        page.faults.clear()  # Airflow's own pages are not ours to answer for
        page.get_by_role("link", name="Touchline", exact=True).click()
        texts = {title: opened(page.frame_locator("iframe"), title) for title in PAGES}
        assert page.faults == []
    assert "raise a from 70 to" in texts["Overview"]
    assert "27\nConversions" in texts["Attribution"]
    assert ("春节" in texts["Campaigns"], "77" in texts["Campaigns"]) == (True, True)
    assert ("promoted" in texts["CTR"], "naive_bayes failed" in texts["CTR"]) == (True, True)
    assert "Spend 150.00" in texts["Budget"]
    assert "weekly ctr" in texts["Data quality"]
