"""Touchline turns a growth team's raw logs into decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from touchline.errors import InputError, RunError, TouchlineError

if TYPE_CHECKING:
    from touchline.pipelines.attribute import attribute

__all__ = ["InputError", "RunError", "TouchlineError", "attribute"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `touchline --help` and DAG parsing stay quick.
    if name in __all__:
        return getattr(import_module("touchline.pipelines.attribute"), name)
    raise AttributeError(f"module 'touchline' has no attribute {name!r}")
