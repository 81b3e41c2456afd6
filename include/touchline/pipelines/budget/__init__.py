"""The weekly job's budget and bids, which both rest on attributing the last months again."""
