"""Named index structures, each against the peers of its kind. `overview` runs them all on one set."""
