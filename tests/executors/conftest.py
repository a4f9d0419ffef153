import os
import subprocess

import pytest

from tests.executors.cluster import Cluster

# Enough of NVIDIA's driver to be discovered, in jobs that Slurm gave a GPU. $GPU_NAME_FILE holds its name.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
int cuInit(int flags) { return getenv("SLURM_JOB_GPUS") ? 0 : 100; }
int cuGetErrorName(int status, char **name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuDeviceGet(int *device, int index) { *device = 0; return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetName(char *name, int size, int device) {
    return !fgets(name, size, fopen(getenv("GPU_NAME_FILE"), "r"));
}
int cuDeviceGetAttribute(int *value, int key, int device) {
    *value = key == 75 ? 9 : key == 76 ? 0 : key == 16 ? 132 : 50 << 20;
    return 0;
}
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The Slurm of `scripts/slurm start`, and never one that the machine happens to have."""
    if not os.environ.get("TRIAGE_TEST_SLURM"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop('No test Slurm is up. Run: eval "$(scripts/slurm start)"')
    monkeypatch.setenv("TRIAGE_CACHE_DIR", str(tmp_path / "the cache"))
    monkeypatch.setenv("TRIAGE_EXECUTOR", "slurm")
    monkeypatch.setenv("TRIAGE_SLURM_POLL", "0.5")
    monkeypatch.chdir(tmp_path)
    own = Cluster(tmp_path)
    yield own
    own.clean_up()


@pytest.fixture
def gpu_name(cluster, tmp_path, monkeypatch):
    """Gives the GPU partition a stand-in driver. Returns the file that holds the GPU's name."""
    (folder := tmp_path / "driver").mkdir()
    compile_ = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(compile_, input=DRIVER, text=True, check=True)
    (folder / "name").write_text("Stand-in 100")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setenv("GPU_NAME_FILE", str(folder / "name"))
    monkeypatch.setenv("TRIAGE_SLURM_GPU_PARTITION", "gpu")
    return folder / "name"
