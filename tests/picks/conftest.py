import pytest

from tests.picks.support import Project, cli  # noqa: F401


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
