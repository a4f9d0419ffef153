from tests.picks.support import cli  # noqa: F401
