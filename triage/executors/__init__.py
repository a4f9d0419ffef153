"""Where probes and builds run: in processes of this machine, or in Slurm jobs."""
