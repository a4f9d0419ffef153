"""From a revision to an importable folder."""
