import pytest


@pytest.fixture
def root(pytestconfig):
    return pytestconfig.rootpath
