"""The stages of training that the weekly job and `ctr train` share."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from touchline import arrays
from touchline.ctr import roles, stages
from touchline.ctr.encoder import Encoder
from touchline.ctr.lessons import MEMORY_A_ROW, Lessons, prepare
from touchline.ctr.log import ClickLog
from touchline.ctr.model import ClickModel
from touchline.ctr.stages import Ensemble, Trained
from touchline.ctr.survey import Survey, survey
from touchline.engine import Engine
from touchline.errors import RunError
from touchline.pipelines.ctr.version import Judged
from touchline.pipelines.progress import Track
from touchline.settings import Ctr

log = logging.getLogger(__name__)


def features(clicks: ClickLog, settings: Ctr, reserve: bool) -> tuple[Survey, Encoder, Lessons]:
    found = survey(clicks, settings, reserve)
    log.info(
        "%s clicks in %s impressions, in %s rows, split %s. The columns:\n%s",
        *(f"{count:,.0f}" for count in (found.clicks, found.impressions, found.rows)),
        "by time" if found.split.starts else "by line, for want of a `timestamp` that varies",
        roles.described(found.columns),
    )
    with clicks.engine.scratch() as scratch, threadpool_limits(1):
        return found, *prepare(clicks, found, settings, scratch / "encoded.parquet")


def base_models(
    lessons: Lessons, names: Iterable[str], engine: Engine, track: Track
) -> tuple[dict[str, Trained], dict[str, str]]:
    """Those that were trained, and why each of the others failed."""
    trained, failed = {}, {}
    arrays.hand_back_memory()
    threads = engine.threads(MEMORY_A_ROW * len(lessons.part))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        jobs = {name: pool.submit(stages.train, name, lessons) for name in names}
        for name in track(list(jobs), "Training base models"):
            try:
                trained[name] = jobs[name].result()
            except Exception as error:
                log.warning("The base model %s failed: %r", name, error)
                failed[name] = repr(error)
    return trained, failed


def blend(
    encoder: Encoder, lessons: Lessons, trained: Mapping[str, Trained]
) -> tuple[ClickModel, Judged]:
    if not trained:
        raise RunError("Every base model failed.")
    with threadpool_limits(1):
        ensemble, log_odds = Ensemble.of(trained, lessons)
    judged = Judged(log_odds=log_odds, **lessons.outcomes(lessons.split.judge)._asdict())
    return ClickModel(encoder=encoder, ensemble=ensemble), judged
