import csv
import io
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import CHECKOUT, WEB_COLUMNS, WEB_LAST_TOUCH, credit, mended_web_log, public_data
from touchline.tables import reference
from touchline.workspace import Workspace

WEB = [f"--column={ours}={theirs}" for ours, theirs in WEB_COLUMNS.items()]
LOG = "user_id,timestamp,channel,value\nu,2026-03-01,=cmd(),1\nv,2026-03-01,[bold]x,0.1234567891\n"


def test_the_web_log_is_stopped_with_its_lines_named_and_runs_with_the_limit_raised(cli):
    path = public_data("web_touchpoints.csv")
    stopped = cli("attribute", path, *WEB, status=2)
    assert stopped.out == ""
    assert re.search(r"(?s)290 of 13,304 rows.*line 111.*line 112.*--max-bad-share", stopped.err)
    rows = cli.rows("attribute", path, *WEB, "--max-bad-share", "0.03", "--model", "last_touch")
    assert sum(row["conversions"] for row in rows) == 1142


def test_the_mended_web_log(cli, tmp_path):
    (tmp_path / "web.csv").write_bytes(mended_web_log())
    rows = cli.rows("attribute", tmp_path / "web.csv", *WEB, "--model", "last_touch")
    assert list(rows[0])[:5] == ["model", "channel", "conversions", "value", "weight"]
    assert credit(pd.DataFrame(rows)) == WEB_LAST_TOUCH


def test_names_stay_text_and_numbers_keep_their_precision(cli, tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    command = ["attribute", tmp_path / "log.csv", "--model", "linear"]
    rows = csv.DictReader(io.StringIO(cli(*command, "--format", "csv").out))
    assert {row["channel"]: row["value"] for row in rows} == {
        "'=cmd()": "1.0",
        "[bold]x": "0.1234567891",
    }
    assert "[bold]x" in cli(*command).out


def test_one_mapping_serves_both_files(cli, tmp_path):
    (tmp_path / "t.csv").write_text("customer,timestamp,channel\nu,2026-03-01,a\n")
    (tmp_path / "c.csv").write_text("customer,paid_at,paid\nu,2026-03-02,5\n")
    command = [
        "attribute",
        tmp_path / "t.csv",
        "--conversions",
        tmp_path / "c.csv",
        "--model=linear",
    ]
    command += ["--column=user_id=customer", "--column=timestamp=paid_at"]
    assert cli.rows(*command, "--column=value=paid")[0]["value"] == 5
    assert "'totl'" in cli(*command, "--column=value=totl", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("attribute nowhere.csv", "no such file"),
        ("attribute inbox --model last-touch", "Did you mean 'last_touch'"),
        ("attribute inbox --column userid=x", "Did you mean 'user_id'"),
        ("attribute inbox --lookback-days 0", "lookback_days"),
        ("run daily", "--date"),
        ("run daily --date 2/3/2026", "such as 2026-03-02"),
        ("run daily --from 2026-03-02 --to 2026-03-01", "is after"),
        ("show credit", "channel_credit"),
        ("accept arival --date 2026-03-01 --reason x", "Did you mean 'arrival'"),
        ("status --workspace inbox", "not a workspace"),
        ("simulate .", "already holds files"),
    ],
)
def test_a_wrong_command_exits_2_with_a_reason(cli, site, monkeypatch, arguments, message):
    site.drop("touchpoints/log.csv", LOG)
    monkeypatch.chdir(site.root)
    assert message in cli(*arguments.split(), status=2).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[attribution]\nlookback = 3", "attribution.lookback: unknown setting"),
        ("timezone = 'Mars'", "'Mars' is not a time zone"),
        ("[sources.spend]\ncolumns = {price = 'x'}", "Unknown spend column 'price'"),
        ("timezone =", "line 1"),
    ],
)
def test_a_wrong_setting_is_named(cli, site, settings, message):
    (site.root / "touchline.toml").write_text(settings + "\n")
    assert message in cli("status", "--workspace", site.root, status=2).err


def test_every_example_in_a_new_settings_file_is_valid(cli, tmp_path):
    cli("init", tmp_path)
    path = tmp_path / "touchline.toml"
    examples = path.read_text().split("\n\n", 1)[1]
    path.write_text(re.sub(r"(?m)^# ", "", examples))
    cli("init", tmp_path)
    assert Workspace.open(tmp_path).settings.feeds


def test_a_blocked_run_exits_1_and_accept_lets_it_pass(cli, site, monkeypatch):
    monkeypatch.setenv("TOUCHLINE_WORKSPACE", str(site.root))
    site.drop("touchpoints/log.csv", LOG, at="2026-03-01T12:00Z")
    assert "touchline accept arrival" in cli("run", "daily", "--date", "2026-03-01", status=1).err
    cli("accept", "arrival", "--date", "2026-03-01", "--reason", "the shop closed at noon")
    cli("run", "daily", "--date", "2026-03-01")
    assert len(cli.rows("show", "channel_credit")) == len(cli.rows("show", "touchpoints")) == 2
    assert cli.rows("show", "channel_credit", "--date", "2026-03-02") == []


def test_query_is_read_only_and_sees_only_the_lake(cli, site, monkeypatch):
    monkeypatch.chdir(site.root)
    assert cli.rows("query", "SELECT count(*) AS n FROM Channel_Credit") == [{"n": 0}]
    for statement in [
        "COPY (SELECT 1) TO 'lake/x.csv'",
        "SELECT 1; DROP VIEW spend",
        "FROM read_text('touchline.toml')",
        "FROM nothing",
    ]:
        cli("query", statement, status=2)


def test_query_prints_valid_json_or_says_why_not(cli, site, monkeypatch):
    monkeypatch.chdir(site.root)
    nested = cli.rows("query", "SELECT [1 / 0, 2] AS list, {'a': 1.5} AS struct")
    assert nested == [{"list": [None, 2], "struct": {"a": 1.5}}]
    assert cli.rows("query", "SELECT MAP {'a': 1.5} AS pairs") == [{"pairs": [["a", 1.5]]}]
    assert "Cast it to text" in cli("query", "SELECT 'infinity'::DATE", status=2).err


def test_help_imports_nothing_heavy():
    heavy = {"duckdb", "pandas", "pyarrow", "airflow"}
    code = f"import sys, touchline.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_table_reference_is_current():
    assert (CHECKOUT / "docs/tables.md").read_text() == reference.render(), "run `make reference`"
