"""Find the Triton change that broke or slowed a kernel.

Kernel files import this package in the user's Python, so it imports only the standard library.
"""

from triage.case import Case

__all__ = ["Case"]
__version__ = "0.2.0"
