"""The Delta tables of a workspace."""

from touchline.lake.cache import Cache
from touchline.lake.staging import Staging
from touchline.lake.store import Lake
from touchline.lake.stored import Stored

__all__ = ["Cache", "Lake", "Staging", "Stored"]
