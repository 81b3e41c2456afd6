"""The click model: features from a log, ten base models, two stages, and calibration."""
