"""Finds the change: gathers observations over revisions, and draws the verdict from them."""
