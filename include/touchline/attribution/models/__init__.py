"""The models, by name."""

from collections.abc import Callable

from touchline.attribution.models import rules
from touchline.attribution.models.base import Model
from touchline.errors import unknown
from touchline.settings import Attribution

MODELS: dict[str, Callable[[Attribution], Model]] = {
    "last_touch": lambda _: rules.LastTouch(),
    "first_touch": lambda _: rules.FirstTouch(),
    "linear": lambda _: rules.Linear(),
    "position": lambda _: rules.Position(),
    "time_decay": lambda settings: rules.TimeDecay(settings.half_life_days),
    "custom": lambda settings: rules.CustomWeights(settings.custom),
}


def make_model(name: str, settings: Attribution) -> Model:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    return MODELS[name](settings)
