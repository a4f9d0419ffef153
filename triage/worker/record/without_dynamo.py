"""Meta kernels import torch's compiler only to switch it off, which takes seconds. This saves that import.

It needs no Triton, so that a server can search torch's functions once for all its forks.
"""

import functools
import gc
from types import FunctionType
from typing import Any

import torch

_TORCHS_DISABLE_DYNAMO = torch._disable_dynamo
_WITHOUT_DYNAMO = "__dynamo_disable"  # where its wrapper keeps the function that it calls


def _wrapped_so_far() -> list[Any]:
    """Frozen objects are not found, so this module must be imported along with torch."""
    wrapper = torch._disable_dynamo(lambda: None).__code__
    functions = [found for found in gc.get_objects() if type(found) is FunctionType]
    wrappers = [function for function in functions if function.__code__ is wrapper]
    cells = [cell.cell_contents for each in wrappers for cell in each.__closure__ or ()]
    return list(filter(callable, cells))  # `__wrapped__` may name a function further in


_wrapped = _wrapped_so_far()


def keep_compiler_out() -> None:
    def disable_dynamo(fn: Any = None, recursive: bool = True) -> Any:
        if fn is None:
            return functools.partial(disable_dynamo, recursive=recursive)
        _wrapped.append(fn)
        setattr(fn, _WITHOUT_DYNAMO, fn)
        return _TORCHS_DISABLE_DYNAMO(fn, recursive)

    for function in _wrapped:
        setattr(function, _WITHOUT_DYNAMO, function)
    torch._disable_dynamo = disable_dynamo


def let_compiler_in() -> None:
    """Once it is imported, it has to be switched off in earnest."""
    torch._disable_dynamo = _TORCHS_DISABLE_DYNAMO
    for function in _wrapped:
        vars(function).pop(_WITHOUT_DYNAMO, None)
