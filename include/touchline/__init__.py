"""Touchline turns a growth team's raw logs into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from touchline.errors import InputError, RunError, TouchlineError

if TYPE_CHECKING:
    from touchline.pipelines.allocate import allocate_budget
    from touchline.pipelines.attribute import attribute
    from touchline.pipelines.ctr.standalone import predict_ctr, train_ctr

__all__ = [
    "InputError",
    "RunError",
    "TouchlineError",
    "allocate_budget",
    "attribute",
    "predict_ctr",
    "train_ctr",
]

_HOMES = {
    "allocate_budget": "allocate",
    "attribute": "attribute",
    "predict_ctr": "ctr.standalone",
    "train_ctr": "ctr.standalone",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `touchline --help` and DAG parsing stay quick.
    if name in _HOMES:
        return getattr(import_module(f"touchline.pipelines.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'touchline' has no attribute {name!r}")
