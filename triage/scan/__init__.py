"""Observes a kernel or script under a list of revisions, and tells what changed between them."""
