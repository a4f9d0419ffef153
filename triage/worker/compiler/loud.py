"""Keeps a compile out of Triton's cache if its front end printed or warned, which a test may expect.

A worker's forks and its later processes share that cache, and the front end does not run for what is in it.
"""

import contextlib
import functools
import io
import threading
from typing import Any

from triton.compiler import ASTSource
from triton.runtime.cache import FileCacheManager

from triage.worker.errors import warning_watcher


def keep_out_of_cache() -> None:
    make_ir, put_group = ASTSource.make_ir, FileCacheManager.put_group
    latest = threading.local()

    @functools.wraps(make_ir)
    def make_ir_and_listen(*args: Any, **kwargs: Any) -> Any:
        if threading.current_thread() is not threading.main_thread():  # all threads have one stdout
            return make_ir(*args, **kwargs)
        heard = len(warning_watcher().heard)
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                module = make_ir(*args, **kwargs)
        finally:
            print(printed.getvalue(), end="")
        latest.was_loud = bool(printed.getvalue()) or len(warning_watcher().heard) > heard
        return module

    def put_group_if_quiet(*args: Any, **kwargs: Any) -> Any:
        """Without its group, Triton does not find a compile."""
        if vars(latest).pop("was_loud", False):
            return None
        return put_group(*args, **kwargs)

    ASTSource.make_ir = make_ir_and_listen
    FileCacheManager.put_group = put_group_if_quiet
