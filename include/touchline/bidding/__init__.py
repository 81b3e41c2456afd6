"""The lift of one more impression, for each user and channel, and the bids that follow. No I/O."""
