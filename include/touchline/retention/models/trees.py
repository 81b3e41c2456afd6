"""One regression tree, or many boosted ones."""

from functools import lru_cache
from typing import Any, Self

from touchline.arrays import Floats
from touchline.retention.models.article import Regressor

QUIET_AND_REPEATABLE = {"verbose": -1, "num_threads": 1, "deterministic": True, "seed": 0}


class Trees(Regressor):
    trees: int
    leaves: int
    learning_rate: float
    text_: str = ""

    def fit(self, features: Floats, rate: Floats) -> Self:
        import lightgbm  # takes over a second

        settings = {"num_leaves": self.leaves, "learning_rate": self.learning_rate, "max_bin": 63}
        settings |= {"min_data_in_leaf": 30, "force_col_wise": True, **QUIET_AND_REPEATABLE}
        booster = lightgbm.train(settings, lightgbm.Dataset(features, rate), self.trees)
        self.text_ = booster.model_to_string()
        return self

    def predict(self, features: Floats) -> Floats:
        if not len(features):
            return features[:, 0]
        return _booster(self.text_).predict(features, num_threads=1)


@lru_cache(64)
def _booster(text: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=text)
