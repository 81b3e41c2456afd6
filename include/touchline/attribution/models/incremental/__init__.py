"""What each touch caused, over a baseline of what would have happened anyway.

`exposure` counts the chances that people had to convert, `hazard` fits the rate at which they did,
with `synergy` for pairs of channels, and `calibration` holds the result to any tests.
"""

from touchline.attribution.models.incremental.model import Incremental

__all__ = ["Incremental"]
