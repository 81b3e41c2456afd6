import gzip

import numpy as np
import pandas as pd
import pytest

from tests.ctr.logs import company_log
from tests.support import public_data
from touchline import InputError, predict_ctr, train_ctr
from touchline.ctr.outcomes import Outcomes
from touchline.pipelines.ctr.version import Version
from touchline.pipelines.registry import Registry
from touchline.simulate.search_ads import search_ads

pytestmark = pytest.mark.xdist_group("ctr")
LOG, LATER = company_log(), company_log(seed=1)


def judged(chances, log):
    outcomes = Outcomes(
        log["click"].to_numpy(float), np.ones(len(log)) * np.array(log.get("impression", 1))
    )
    return outcomes.auc(chances["ctr"].to_numpy()), outcomes.log_loss(chances["ctr"].to_numpy())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    train_ctr(LOG, folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    ads, folder = search_ads(16_000, 5), tmp_path_factory.mktemp("contest")
    ads.write(folder)
    ads.log[:10_000].to_csv(folder / "training.txt", sep="\t", header=False, index=False)
    ads.log.iloc[10_000:, 2:].to_csv(folder / "test.txt", sep="\t", header=False, index=False)
    return folder, ads.log[10_000:]


def test_it_ranks_well_is_calibrated_and_a_seed_reproduces_it(model, tmp_path):
    scored = predict_ctr(model, LATER)
    assert judged(scored, LATER)[0] > 0.69
    assert scored["ctr"].mean() == pytest.approx(LOG["click"].mean(), abs=0.01)
    for seed in (0, 1):
        train_ctr(LOG, tmp_path, seed=seed)
        assert predict_ctr(tmp_path, LATER).equals(scored) == (seed == 0)


def test_only_the_models_that_count_are_kept_and_as_plain_data(model):
    version = Version(Registry(model).path())
    used = {score.model for score in version.card.scores if score.used and score.stage == "base"}
    assert used == set(version.model.ensemble.models)
    assert 0 < len(used) < 10
    with np.load(version.folder / "model.npz", allow_pickle=False) as file:
        assert all(file[name].dtype != object for name in file)
    assert version.card.importance["ad_id"] > 3 * version.card.importance["bid"]


def test_shuffled_labels_score_a_half(tmp_path):
    train_ctr(LOG.assign(click=np.random.default_rng(0).permutation(LOG["click"])), tmp_path)
    scored = predict_ctr(tmp_path, LATER)
    shuffled = LATER.assign(click=np.random.default_rng(1).permutation(LATER["click"]))
    assert judged(scored, shuffled)[0] == pytest.approx(0.5, abs=0.035)
    assert scored["ctr"].std() < 0.02


def test_aggregated_rows_are_weighted(tmp_path):
    keys = ["ad_id", "position", "device", "ad_format"]
    rows = company_log(60_000).groupby(keys)["click"].agg(Clicks="sum", Impressions="size")
    totals = pd.DataFrame([{"ad_id": "Total", **rows.sum()}])
    train_ctr(pd.concat([rows.reset_index(), totals]), tmp_path)
    assert Version(Registry(tmp_path).path()).card.impressions == 60_000
    scored = predict_ctr(tmp_path, LATER)
    assert judged(scored, LATER)[0] > 0.71
    assert scored["ctr"].mean() == pytest.approx(company_log(100_000)["click"].mean(), abs=0.005)


def test_unseen_ids_blanks_and_absent_columns_are_scored_in_order(model, tmp_path, cli):
    ads = LATER[:50].assign(ad_id=["new", None] * 25, bid=np.nan).drop(columns=["click", "device"])
    ads.to_csv(tmp_path / "ads.csv", index=False)
    scored = predict_ctr(model, ads[::-1])["ctr"]
    assert scored.between(0.03, 0.5).all()
    done = cli("ctr", "predict", model, tmp_path / "ads.csv", "--format", "csv")
    assert list(map(float, done.out.split()[1:])) == pytest.approx(scored.sort_index().tolist())
    assert "lacks device" in done.err
    assert predict_ctr(model, ads[:0]).empty
    with pytest.raises(InputError, match="none of the model's columns"):
        predict_ctr(model, pd.DataFrame({"colour": ["red"]}))


def test_candidates_are_ranked_as_if_at_one_position(model):
    ads = LATER[:40].assign(query=["boots", "hats"] * 20)
    ranked = predict_ctr(model, ads, rank=True)
    assert ranked["ctr"].equals(predict_ctr(model, ads.assign(position=1))["ctr"])
    assert ranked[::2].sort_values("rank")["ctr"].is_monotonic_decreasing
    assert (
        predict_ctr(model, ads, by="position")["rank"].max() == ads["position"].value_counts().max()
    )
    assert sorted(ranked["rank"][1::2]) == list(range(1, 21))


def test_the_contests_files_are_read_as_published(contest, tmp_path, cli):
    folder, later = contest
    shown = cli("ctr", "train", folder / "training.txt", "--out", tmp_path / "model").err
    assert all(f"{name} " in shown for name in ("display_url", "gender", "relative position"))
    assert shown.count("with tokens") == 4
    for rounded in (later["display_url"].astype(float), "1E+19", "14300000000000000000.0"):
        with pytest.raises(InputError, match="display_url has ids that lost their last digits"):
            predict_ctr(tmp_path / "model", later.assign(display_url=rounded))
    scored = predict_ctr(tmp_path / "model", folder)
    assert judged(scored, later)[0] > 0.63
    # The version has its own texts and profiles.
    (tmp_path / "ads.gz").write_bytes(gzip.compress((folder / "test.txt").read_bytes()))
    assert predict_ctr(tmp_path / "model", tmp_path / "ads.gz").equals(scored)
    assert len(cli.rows("ctr", "card", tmp_path / "model", "--table", "calibration")) == 10

    (tmp_path / "bad.txt").write_text((folder / "test.txt").read_text() + "1\t2\n")
    assert (
        "line 6001" in cli("ctr", "predict", tmp_path / "model", tmp_path / "bad.txt", status=2).err
    )


def test_a_missing_token_file_is_named(contest, tmp_path):
    for path in contest[0].iterdir():
        if path.name != "titleid_tokensid.txt":
            (tmp_path / path.name).symlink_to(path)
    with pytest.raises(InputError, match=r"missing or empty: titleid_tokensid\.txt"):
        train_ctr(tmp_path, tmp_path / "model")


def test_values_match_however_a_file_spells_them(tmp_path):
    log = company_log(1500, days=10).rename(columns={"ad_id": "cell", "timestamp": "time"})
    log = log.assign(device=log["device"] == "phone", ad_format=(log["ad_format"] == "tall") - 1)
    train_ctr(log, tmp_path)
    respelt = log.assign(
        device=log["device"] * 1, ad_format=log["ad_format"].astype(float).astype(str)
    )
    assert predict_ctr(tmp_path, respelt).equals(predict_ctr(tmp_path, log))
    avazus = log.drop(columns="time").assign(hour=log["time"].dt.strftime("%y%m%d%H").astype(int))
    assert predict_ctr(tmp_path, avazus).equals(predict_ctr(tmp_path, log))


def test_avazus_hours_split_it_by_time_and_a_mapping_is_remembered(tmp_path, cli):
    log = company_log(1500, days=10)
    log = log.assign(hour=log.pop("timestamp").dt.strftime("%y%m%d%H"), id=np.arange(1500) + 10**18)
    log = log.assign(tapped=log.pop("click").map({0: "No", 1: "yes"}), slot=log.pop("position"))
    log.to_csv(path := tmp_path / "log.csv", sep=";", decimal=",", index=False)
    mapping = "--column", "click=tapped", "--column", "position=slot", "--decimal", ","
    shown = cli("ctr", "train", path, "--out", tmp_path / "model", *mapping).err
    assert ("split by time" in shown, "different in every row" in shown) == (True, True)
    assert "lacks" not in cli("ctr", "predict", tmp_path / "model", path).err


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.assign(click=0), "no clicks"),
        (LOG.assign(click=1), "only one class"),
        (LOG[:50], "too few rows: 50"),
        (LOG.assign(click=LOG.index < 5), "needs 20 with a click"),
        (LOG.drop(columns="click"), "no column for click"),
        (LOG[["click"]], "no column to learn from"),
        (LOG.assign(click=LOG["click"] * 2), "more clicks than impressions"),
        (LOG.assign(depth=2), "line 2: the position is past the depth"),
        (LOG.assign(seen=LOG["click"].map({0: "a", 1: "b"})), "seen leaks the label"),
        (LOG.assign(dwell=LOG["click"] * LOG["bid"]), "dwell leaks the label"),
        (LOG.assign(bought=LOG["click"] * (LOG.index % 9 == 0)), "bought leaks the label"),
        (LOG.assign(impression=900, click=LOG.index % 50, Cost=LOG["bid"]), "cost leaks"),
        (
            LOG.assign(impression=9, click=LOG.index % 7, rate=(LOG.index % 7).astype(str) + "%"),
            "rate leaks",
        ),
        (LOG.assign(score=LOG["click"] + LOG.index / 3900), "score leaks the label"),
        (LOG.assign(impression=9, click=LOG.index % 7 + 1, ctr=LOG.index % 7 / 9), "ctr leaks"),
    ],
)
def test_bad_input_leaves_the_champion(model, log, message):
    with pytest.raises(InputError, match=message):
        train_ctr(log, model)
    assert len(Registry(model).versions) == 1


@pytest.mark.long
def test_the_defaults_beat_the_peers_on_kdd12(tmp_path):
    train_ctr(public_data("kdd12_train.csv"), tmp_path)
    test = public_data("kdd12_test.csv")
    auc, loss = judged(predict_ctr(tmp_path, test), pd.read_csv(test))
    assert (auc > 0.727, loss < 0.407) == (True, True)  # CatBoost's
