"""Lakes of format 1, which kept an id such as 11.0 as it was written."""

import pytest

from tests.support import march
from touchline.ingest import keys
from touchline.pipelines.intake import upgrade

ORDERS = "user_id,timestamp,value,conversion_id\n11.0,2026-03-01 11:00,50,1.0\n"
SPEND = "date,channel,campaign,cost\n2026-03-01,search,7.0,100\n"


@pytest.fixture
def old(site, monkeypatch):
    """Its files have left the inbox."""
    files = {
        "touchpoints": "user_id,timestamp,channel,campaign\n5.0,2026-03-01 10:00,search,7.0\n",
        "identities": "anonymous_id,user_id\n5.0,11.0\n",
        "user_tags": "user_id,version\n11.0,2.0\n",
        "conversions": ORDERS,
        "spend": SPEND,
    }
    paths = [site.drop(f"{source}/1.csv", content) for source, content in files.items()]
    with monkeypatch.context() as patch:
        patch.setattr(keys, "is_key", lambda _: False)
        site.run(march(1))
    for path in [*paths, site.root / "lake/_lake.json"]:
        path.unlink()
    assert site.rows("SELECT user_id FROM conversions") == [("11.0",)]
    return site


@pytest.mark.parametrize("cut_short", [False, True])
def test_old_rows_meet_new_ones_and_count_once(old, monkeypatch, cut_short):
    if cut_short:
        with monkeypatch.context() as patch:
            patch.setattr(upgrade, "settle", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                old.ingest()
    old.ingest()
    assert old.status("stale")
    old.drop("conversions/2.csv", f"{ORDERS}11.0,2026-03-01 12:00,20,2.0\n")
    old.drop("spend/2.csv", f"{SPEND}2026-03-02,search,7.0,5\n")
    old.run(march(1))
    assert old.rows("SELECT campaign, cost FROM spend ORDER BY date") == [("7", 100), ("7", 5)]
    assert old.rows("SELECT user_id, campaign FROM touchpoints") == [("5", "7")]
    assert old.rows("SELECT user_id, version FROM user_tags") == [("11", "2.0")]
    assert old.rows("SELECT anonymous_id, user_id FROM identities") == [("5", "11")]
    assert old.rows("SELECT conversion_id FROM conversions ORDER BY 1") == [("1",), ("2",)]
    assert old.credit(column="value") == {"search": 50, "(unattributed)": 20}
    assert old.status("stale") == []


@pytest.mark.parametrize("spelling", ["11", "11.0"])
def test_whoever_was_forgotten_before_the_upgrade_stays_out(old, cli, spelling):
    cli("forget", spelling, "--workspace", old.root)
    old.drop("conversions/2.csv", f"{ORDERS}v,2026-03-01 12:00,20,2\n")
    old.ingest()
    assert old.rows("SELECT user_id FROM conversions") == [("v",)]


def test_forget_reaches_results_from_before_the_upgrade(old, cli):
    old.ingest()
    assert old.rows("SELECT conversion_id FROM conversion_credit") == [("1.0",)]
    assert "Forgot 11, 5." in cli("forget", "11", "--workspace", old.root).err
    assert old.rows("FROM conversion_credit") == []
