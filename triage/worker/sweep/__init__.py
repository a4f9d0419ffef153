"""What runs in a sweep's child process: one kernel, against its reference."""
