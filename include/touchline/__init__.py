"""Touchline turns a growth team's raw logs into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from touchline.errors import InputError, RunError, TouchlineError

if TYPE_CHECKING:
    from touchline.orchestration.dags import airflow_dags
    from touchline.pipelines.allocate import allocate_budget
    from touchline.pipelines.attribute import attribute
    from touchline.pipelines.ctr.standalone import predict_ctr, train_ctr

__all__ = [
    "InputError",
    "RunError",
    "TouchlineError",
    "airflow_dags",
    "allocate_budget",
    "attribute",
    "predict_ctr",
    "train_ctr",
]

_HOMES = {
    "airflow_dags": "orchestration.dags",
    "allocate_budget": "pipelines.allocate",
    "attribute": "pipelines.attribute",
    "predict_ctr": "pipelines.ctr.standalone",
    "train_ctr": "pipelines.ctr.standalone",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `touchline --help` and DAG parsing stay quick.
    if name in _HOMES:
        return getattr(import_module(f"touchline.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'touchline' has no attribute {name!r}")
