"""Registers Touchline's plugin with Airflow."""

from touchline.orchestration.plugin import TouchlinePlugin

__all__ = ["TouchlinePlugin"]
