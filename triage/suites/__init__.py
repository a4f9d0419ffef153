"""Triage of a whole kernel suite: sweeps that run it, and a review that reads it."""
