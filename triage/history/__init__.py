"""Git: revisions, ranges, what a commit touches, trial merges."""
