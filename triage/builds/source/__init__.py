"""A commit becomes a wheel, and the wheel a `Build`."""
