"""What the worker notes of a launch. It runs in this process, under the installed Triton."""

import runpy
import subprocess
from types import SimpleNamespace

import pytest

from triage.explain.records import Site
from triage.explain.ways import changed_call

pytestmark = pytest.mark.triton

SCRIPT = """def go(kernel):
    compiled_kernel = kernel[0](
        call,
    )
    return compiled_kernel
"""


def test_a_launch_whose_result_is_assigned_can_be_rewritten(tmp_path):
    from triage.worker.variants import launch_site

    (tmp_path / "script.py").write_text(SCRIPT)
    go = runpy.run_path(str(tmp_path / "script.py"), {"call": SimpleNamespace(kwargs={})})["go"]

    site = Site(**go([launch_site]))

    assert (site.line, changed_call(site, {"maxnreg": 64})) == (
        2,
        "kernel[0](\n    call,\n    maxnreg=64,\n)",
    )


def test_a_worker_that_restarts_with_a_warm_cache_still_knows_its_ptxas(tmp_path, monkeypatch):
    from triage.worker.ptxas import PtxasWatch

    ptxas = tmp_path / "ptxas"
    ptxas.write_text("#!/bin/sh\necho release 12.9, V12.9.86\n")
    ptxas.chmod(0o755)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    PtxasWatch()
    subprocess.run([ptxas, "-lineinfo", "--gpu-name=sm_90a"], check=True, capture_output=True)

    assert PtxasWatch().describe() == {"path": str(ptxas), "version": "12.9.86", "flags": ["-lineinfo"]}
