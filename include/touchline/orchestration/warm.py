"""Imports what is slow to import, for a process from which tasks are forked."""

from importlib import import_module

for slow in (
    "touchline.quality.gate",
    "touchline.pipelines.daily",
    "touchline.retention.results",
    "touchline.ctr.stages",
    "lightgbm",
):
    import_module(slow)
