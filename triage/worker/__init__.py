"""What runs in a probe's child process: the only code that imports torch or Triton."""
