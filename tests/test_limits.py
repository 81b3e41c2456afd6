"""Each limit refuses clearly, in a process that has little memory and time."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import touchline
from tests.support import march
from touchline import InputError, limits

# Address space counts threads' stacks and libraries too, so the cap is on the heap.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from touchline.cli import main
main(sys.argv[1:])
"""


def log(rows, **columns):
    number = np.arange(rows)
    usual = {"user_id": number % 5000, "timestamp": 1_772_000_000 + number, "channel": "a"}
    usual["value"] = np.where(number % 100, np.nan, 5)
    return pd.DataFrame(usual | {n: c(number) if callable(c) else c for n, c in columns.items()})


def endless_line(path):
    with path.open("w") as file:
        file.write(log(100).to_csv(index=False))
        file.writelines(["x" * 2**20] * 64)


def ids(number):
    return number


PAST = {
    "characters in a line": ("log.csv", endless_line),
    "columns": ("log.csv", lambda path: path.write_text("user_id,timestamp,channel" + ",x" * 3000)),
    "bad rows": ("log.parquet", lambda path: log(1_100_000, timestamp=5).to_parquet(path)),
    "channel names": ("log.parquet", lambda path: log(2_000_000, channel=ids).to_parquet(path)),
    "channels for a": ("log.parquet", lambda path: log(20_000, channel=ids).to_parquet(path)),
    "campaigns": ("log.parquet", lambda path: log(2_000_000, campaign=ids).to_parquet(path)),
    "conversion types": ("log.parquet", lambda p: log(50_000, conversion_type=ids).to_parquet(p)),
    "touches of one user, such as 'guest'": (
        "log.parquet",
        lambda path: log(1_100_000, user_id="guest").to_parquet(path),
    ),
}


@pytest.mark.parametrize("what", PAST)
def test_a_log_past_a_limit_is_refused_within_a_cap(tmp_path, what):
    name, write = PAST[what]
    write(tmp_path / name)
    command = [sys.executable, "-c", CAPPED, "attribute", tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Over the limit" in done.stderr, what in done.stderr) == (
        2,
        True,
        True,
    ), done.stderr


def test_a_line_may_be_as_long_as_the_limit_wherever_it_lies(tmp_path):
    rows = log(100_000, note="").to_csv(index=False).splitlines()
    for extra in (0, 1):
        long = [
            row.ljust(limits.LINE.most + extra, "x") if n % 30_000 == 1 else row
            for n, row in enumerate(rows)
        ]
        long[1] = rows[1]
        (tmp_path / "log.csv").write_text("\n".join(long))
        if extra:
            with pytest.raises(InputError, match="characters in a line"):
                touchline.attribute(tmp_path / "log.csv", models="linear")
        else:
            assert touchline.attribute(tmp_path / "log.csv", models="linear")["conversions"][
                0
            ] == pytest.approx(1000)


def test_touches_that_are_reused_without_end_are_refused():
    robot = log(300_000, user_id="robot")
    with pytest.raises(InputError, match="reuses of touches"):
        touchline.attribute(
            robot, models="linear", settings={"attribution": {"reuse_touches": True}}
        )


def test_an_id_in_the_channel_column_stops_the_file_and_in_the_campaign_column_the_hour(site):
    site.drop("touchpoints/log.parquet", log(150_000, channel=ids).to_parquet())
    events = log(6000, campaign=ids, event="exposure", timestamp=f"{march(1)} 09:00")
    site.drop("campaign_events/log.csv", events)
    with pytest.raises(InputError, match="5,000 campaigns in a day"):
        site.hourly("2026-03-01T11:00")
    assert "100,000 channel names" in site.status("stopped")[0]["detail"]
