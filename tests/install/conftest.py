import subprocess
import sys

import pytest


@pytest.fixture
def root(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture
def install(root, tmp_path):
    """Installs a wheel or URL in an environment of its own, with no torch. Returns its `bin` folder."""

    def run(source):
        script = root / "scripts/install_without_torch.py"
        subprocess.run([sys.executable, script, tmp_path / "own", source], cwd=tmp_path, check=True)
        return tmp_path / "own/bin"

    return run
