"""Training and using the click model: in the weekly job, and with no workspace."""
