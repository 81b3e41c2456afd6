"""The base models, slowest first, and the blenders of their scores."""

from typing import Annotated

from pydantic import Field

from touchline.ctr.models.base import SCORES, UNLABELLED
from touchline.ctr.models.factorised import Factorised
from touchline.ctr.models.logistic import Logistic
from touchline.ctr.models.naive_bayes import NaiveBayes
from touchline.ctr.models.quadratic import Quadratic
from touchline.ctr.models.ranknet import RankNet
from touchline.ctr.models.stack import Stack
from touchline.ctr.models.trees import Boosted, LambdaMart

AnyScorer = Annotated[
    Boosted | Factorised | LambdaMart | Logistic | NaiveBayes | Quadratic | RankNet | Stack,
    Field(discriminator="kind"),
]

WITH_CTR = ["pseudo_ctr", *UNLABELLED]

MODELS: dict[str, AnyScorer] = {
    "lightgbm": Boosted(),
    "logistic": Logistic(),
    "regression_mf": Factorised(
        families=UNLABELLED, pair_share=0, ids=True, factors=16, grouping="sides"
    ),
    "ranking_mf": Factorised(families=UNLABELLED, pair_share=1, ids=True, factors=10),
    "crr": Factorised(families=WITH_CTR, pair_share=0.5),
    "rank_logistic": Factorised(families=WITH_CTR, pair_share=1),
    "ranknet": RankNet(families=WITH_CTR),
    "svr": Quadratic(loss="svr", families=["pseudo_ctr", "topics", "tfidf", "value"]),
    "ridge": Quadratic(loss="ridge", families=["mean_ctr", "count", "length", "value", "place"]),
    "naive_bayes": NaiveBayes(),
}

BLENDERS: dict[str, AnyScorer] = {
    "logistic_blend": Stack(),
    "svr_blend": Quadratic(loss="svr", families=SCORES),
    "lambdamart_blend": LambdaMart(),
    "ranknet_blend": RankNet(families=SCORES),
    "crr_blend": Factorised(families=SCORES, pair_share=0.5),
}
