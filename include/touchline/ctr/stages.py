"""From base models to one probability: hold-out scores, blends, the final choice, calibration."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from operator import call
from typing import Self

import numpy as np
from scipy.special import expit

from touchline import arrays
from touchline.arrays import Flags, Floats
from touchline.ctr.features import Features
from touchline.ctr.lessons import Lessons
from touchline.ctr.models import BLENDERS, MODELS, AnyScorer
from touchline.ctr.models.stack import Calibration, Stack
from touchline.ctr.outcomes import Outcomes
from touchline.ctr.split import SMALL_ROWS
from touchline.saved import Array, Saved

LEAST_SHARE = 0.05  # of the logistic blend's weight, for a model to be worth its cost
ANCHOR, ANCHOR_VOTES, MOST_VOTES = "logistic_blend", 2, 8
LEAST_GAIN = 0.5  # in log likelihood, for another vote


class Trained(Saved):
    scorer: AnyScorer  # refitted
    scores: Array  # from fits that did not see the row; NaN where there was none


def train(name: str, lessons: Lessons) -> Trained:
    rounds, scores = lessons.split.rounds, np.full(len(lessons.part), np.nan, np.float32)

    def examples(turn: int) -> tuple[Features, Outcomes, int]:
        parts = rounds[turn].learns
        return lessons.features(turn, parts), lessons.outcomes(parts), lessons.seed

    def fitted(turn: int) -> AnyScorer:
        scorer, parts = tuned.model_copy().fit(*examples(turn)), rounds[turn].predicts
        if large:
            arrays.hand_back_memory()
        if parts:
            scores[lessons.among(parts)] = scorer.score(lessons.features(turn, parts))
        return scorer

    large = len(scores) > SMALL_ROWS
    tuned = MODELS[name].model_copy().tuned(*examples(len(rounds) - 2))
    fits = [partial(fitted, turn) for turn in range(len(rounds))]
    # Two large fits at once would double the memory, and other models keep the cores busy.
    *_, refitted = map(call, fits) if large else arrays.at_once(*fits)
    return Trained(scorer=refitted, scores=scores)


class Member(Saved):
    scorer: AnyScorer
    calibration: Calibration

    def log_odds(self, features: Features) -> Floats:
        return self.calibration(self.scorer.score(features))


class Ensemble(Saved):
    """It holds only what the final choice needs."""

    models: dict[str, Member]
    blends: dict[str, Member]
    weights: dict[str, float]
    calibration: Calibration

    def chances(self, features: Features) -> Floats:
        found = {name: member.log_odds(features) for name, member in self.models.items()}
        scores = _as_features(found)
        found |= {name: member.log_odds(scores) for name, member in self.blends.items()}
        return expit(self.calibration(_mean(found, self.weights)))

    @classmethod
    def of(cls, trained: Mapping[str, Trained], lessons: Lessons) -> tuple[Self, dict[str, Floats]]:
        """Also each model's and each stage's log odds, on the rows that judge them."""
        split = lessons.split
        parts = [*split.blend, *split.choose, *split.judge]
        held, outcomes = lessons.among(parts), lessons.outcomes(parts)
        blend, choose, judge = (
            lessons.among(own)[held] for own in (split.blend, split.choose, split.judge)
        )

        def member(scorer: AnyScorer, score: Floats) -> tuple[Member, Floats]:
            calibration = Calibration.straight(score[blend], outcomes.take(blend))
            return Member(scorer=scorer, calibration=calibration), calibration(score)

        def blended(blender: AnyScorer) -> tuple[Member, Floats]:
            fitted = blender.model_copy().fit(
                scores.take(blend), outcomes.take(blend), lessons.seed
            )
            return member(fitted, fitted.score(scores))

        members = {name: member(own.scorer, own.scores[held]) for name, own in trained.items()}
        found = {name: log_odds for name, (_, log_odds) in members.items()}
        useful = _useful(found, blend, outcomes)
        scores = _as_features({name: found[name] for name in useful})
        names = list(BLENDERS) if outcomes.take(blend).has_both else [ANCHOR]
        blends = arrays.at_once(*(partial(blended, BLENDERS[name]) for name in names))
        members |= zip(names, blends, strict=True)
        found = {name: log_odds for name, (_, log_odds) in members.items()}

        weights = _chosen({n: found[n][choose] for n in (*useful, *names)}, outcomes.take(choose))
        found["ensemble"] = _mean(found, weights)
        calibration = Calibration.bent(found["ensemble"][~judge], outcomes.take(~judge))
        found["calibrated"] = calibration(found["ensemble"])
        ensemble = cls(
            models={name: members[name][0] for name in useful},
            blends={name: members[name][0] for name in names if name in weights},
            weights=weights,
            calibration=calibration,
        )
        return ensemble, {name: log_odds[judge] for name, log_odds in found.items()}


def _useful(found: dict[str, Floats], rows: Flags, outcomes: Outcomes) -> list[str]:
    weights = Stack().fit(_as_features(found).take(rows), outcomes.take(rows), 0).weights_
    shares = dict(zip(found, weights.values(), strict=True))
    least = LEAST_SHARE * sum(shares.values())
    return [name for name in found if shares[name] > least] or list(found)[:1]


def _chosen(found: dict[str, Floats], outcomes: Outcomes) -> dict[str, float]:
    """Votes go one at a time to whichever lowers the loss most."""

    def loss(votes: Counter[str]) -> float:
        return float(outcomes.losses(expit(_mean(found, votes))).sum())

    votes = Counter({ANCHOR: ANCHOR_VOTES})
    while votes.total() < MOST_VOTES:
        best = min((votes + Counter([name]) for name in found), key=loss)
        if loss(best) > loss(votes) - LEAST_GAIN:
            break
        votes = best
    return {name: count / votes.total() for name, count in votes.items()}


def _mean(found: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    return np.average([found[name] for name in weights], 0, list(weights.values()))


def _as_features(found: Mapping[str, Floats]) -> Features:
    rows = np.arange(len(next(iter(found.values()))))
    return Features(rows=rows, numbers={f"score:{name}": own for name, own in found.items()})
