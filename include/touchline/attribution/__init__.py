"""From a log to credit: events, then journeys, then a model's shares. Nothing here does I/O."""
