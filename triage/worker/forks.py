"""Work in forks of a worker, which need no imports of their own, and may crash without ending it."""

import gc
import os
import sys
import warnings


def fork() -> int:
    """As `os.fork`."""
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads: those of torch and MLIR are idle between their calls
        child = os.fork()
    if not child:
        gc.freeze()  # freeing an MLIR context would wait for threads that the fork lacks
    return child
