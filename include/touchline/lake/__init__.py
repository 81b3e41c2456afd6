"""The Delta tables of a workspace."""

from touchline.lake.staging import Staging
from touchline.lake.store import Lake

__all__ = ["Lake", "Staging"]
