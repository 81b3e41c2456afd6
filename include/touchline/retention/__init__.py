"""Campaign cohorts, retention forecasts and A/B verdicts: relations in, arrays out, no I/O."""
