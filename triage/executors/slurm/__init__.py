"""Slurm jobs. A job takes its commands from a folder in the cache, and leaves their results there."""
