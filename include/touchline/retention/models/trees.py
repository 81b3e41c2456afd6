"""One regression tree, or many boosted ones."""

from typing import Self

from touchline import boosting
from touchline.arrays import Floats
from touchline.boosting import Forest
from touchline.retention.models.article import Regressor


class Trees(Regressor):
    trees: int
    leaves: int
    learning_rate: float
    forest_: Forest = Forest()

    def fit(self, features: Floats, rate: Floats) -> Self:
        settings = {"num_leaves": self.leaves, "learning_rate": self.learning_rate, "max_bin": 63}
        settings |= {"min_data_in_leaf": 30}
        rows = {"data": features.astype("float32"), "label": rate}
        self.forest_ = Forest.of(boosting.train(settings, self.trees, rows))
        return self

    def predict(self, features: Floats) -> Floats:
        return self.forest_(features)
