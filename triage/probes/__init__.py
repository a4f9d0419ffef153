"""Runs a probe under one revision, in a child process."""
