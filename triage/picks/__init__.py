"""Cherry-pick plans: what a branch has, what a pick needs, groups, warnings, branches and pull requests."""
