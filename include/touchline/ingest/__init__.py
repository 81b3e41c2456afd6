"""From users' files to typed rows: one reader for every source and every command."""
