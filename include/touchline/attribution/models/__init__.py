"""The models, by name."""

import re
from collections.abc import Callable, Iterable

from touchline.attribution.models import rules
from touchline.attribution.models.bagged_logistic import BaggedLogistic
from touchline.attribution.models.base import Fitted, Model
from touchline.attribution.models.funnel import Funnel
from touchline.attribution.models.incremental import Incremental
from touchline.attribution.models.markov import Markov
from touchline.attribution.models.probabilistic import Probabilistic
from touchline.attribution.models.shapley import Shapley
from touchline.errors import unknown
from touchline.settings import Attribution

MODELS: dict[str, Callable[[Attribution], Model]] = {
    "last_touch": lambda _: rules.LastTouch(),
    "first_touch": lambda _: rules.FirstTouch(),
    "linear": lambda _: rules.Linear(),
    "position": lambda _: rules.Position(),
    "time_decay": lambda settings: rules.TimeDecay(settings.half_life_days),
    "custom": lambda settings: rules.CustomWeights(settings.custom),
    "shapley": lambda _: Shapley(),
    "probabilistic": lambda _: Probabilistic(),
    "bagged_logistic": lambda settings: BaggedLogistic(settings.seed),
    "markov": lambda _: Markov(),
    "funnel": lambda _: Funnel(),
    "incremental": lambda _: Incremental(),
}


def make_model(name: str, settings: Attribution) -> Model:
    if order := re.fullmatch("markov_([1-9][0-9]{0,8})", name):
        return Markov(int(order[1]))
    if name not in MODELS:
        raise unknown("model", name, [*MODELS, "markov_1", "markov_2"])
    return MODELS[name](settings)


def any_fitted(names: Iterable[str], settings: Attribution) -> bool:
    """Whether any of these models learns from the data. Refuses an unknown name."""
    models = [make_model(name, settings) for name in names]
    return any(isinstance(model, Fitted) for model in models)
