"""From credit and spend to response curves, and from those to next week's budget. No I/O."""
