"""Revisions that are written as a torch, and two torches crossed with two Tritons."""

import sysconfig
import venv
from pathlib import Path

import pytest

from tests.manual import from_manual

pytestmark = pytest.mark.once

LINUX = "cp311-cp311-manylinux_2_28_x86_64"
TORCH_BYTES = 8 << 20


@pytest.fixture
def torches(index):
    filler = {"torch/big": "x" * TORCH_BYTES}
    for version, pin in (
        ("2.6.0", "==3.2.0"),
        ("2.7.0", "==3.3.0"),
        ("2.7.1", "~=3.3.0"),
        ("2.7.2", "==3.3.1"),
    ):
        requires = ["filelock", f'triton{pin}; platform_system == "Linux"']
        index.add(version, LINUX, filler, name="torch", requires=requires)
    index.add("2.6.0+cpu", LINUX, name="torch")
    index.add("2.6.0", "cp311-none-macosx_11_0_arm64", name="torch")
    return index


def test_a_torch_stands_for_its_triton_without_a_download_and_then_offline(call, torches, script, tmp_path):
    words = [
        "bisect",
        "--script",
        script("assert version < '3.3'"),
        "--good=torch==2.6",
        "--bad=torch==2.7.1",
    ]
    online = call(*words, "--json", "--out=report.md").json
    assert [each["revision"] for each in online["revisions"]] == ["3.2.0", "3.3.0", "3.3.1"]
    assert online["pins"] == {"torch 2.6.0": "3.2.0", "torch 2.7.1": "3.3.1"}
    assert "is that of torch 2.7.1" in (tmp_path / "report.md").read_text()
    assert torches.sent_bytes < TORCH_BYTES
    torches.status = 503
    assert "Triton 3.2.0 is that of torch 2.6.0" in call(*words, "--offline").stdout


@pytest.mark.parametrize(
    ("good", "code", "told"),
    [("torch==2.7.*", 2, "--good-python"), ("torch==2.9", 2, "2.7.2"), ("torch==new", 2, "torch==2.12")],
)
def test_a_torch_that_gives_no_range(call, torches, script, good, code, told):
    ran = call("bisect", "--script", script(""), "--good", good, "--bad=torch==2.7.1")
    assert (ran.code, told in ran.stderr) == (code, True)


def test_an_index_without_ranges_needs_metadata_beside_the_wheel(call, torches, script):
    torches.serves_ranges = False
    words = ["bisect", "--script", script(""), "--good=torch==2.6", "--bad=3.3.0", "--json"]
    assert "Name the Triton release" in call(*words).stderr
    torches.files[f"torch-2.6.0-{LINUX}.whl.metadata"] = (
        b"Metadata-Version: 2.1\nRequires-Dist: triton==3.1.0\n"
    )
    assert call(*words).json["pins"] == {"torch 2.6.0": "3.1.0"}


@pytest.fixture(scope="module")
def pythons(tmp_path_factory):
    """Each has a stand-in for torch. The old one needs something that only its own Triton has."""
    flags = []
    for side, version in (("good", "2.6.0"), ("bad", "2.7.0")):
        folder = tmp_path_factory.mktemp(side)
        venv.create(folder, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        (packages / f"torch-{version}.dist-info").mkdir()
        (packages / "torch").mkdir()
        (packages / "torch/__init__.py").write_text(
            f"import triton\nis_new = {side == 'bad'}\n"
            "def compile():\n    if not is_new and triton.__version__ > '3.3':\n        triton.gone\n"
        )
        flags.append(f"--{side}-python={folder}/bin/python")
    return flags


@pytest.mark.parametrize(
    ("check", "cause", "outcomes"),
    [
        ("assert not (torch.is_new and new_triton)", "both", "pass pass pass fail"),
        ("torch.compile(); assert not new_triton", "undecided", "pass untestable pass fail"),
    ],
)
def test_which_did_it(call, torches, pythons, script, check, cause, outcomes):
    file = script(f"import torch\nnew_triton = version > '3.3'\n{check}")
    old, new = (flag.partition("=")[2] for flag in pythons)
    inputs = {"model.py": file, "old/bin/python": old, "new/bin/python": new}
    answer = call(*from_manual("torch-compile.md", "--good-python", "--json", replacing=inputs)).json
    assert [each["revision"] for each in answer["revisions"]] == [
        f"torch {torch} + Triton {triton}" for torch in ("2.6.0", "2.7.0") for triton in ("3.2.0", "3.3.0")
    ]
    assert [each["outcome"] for each in answer["revisions"]] == outcomes.split()
    assert (answer["cause"], answer["status"]) == (cause, "found")
    assert len(answer["unchecked"]) == outcomes.count("untestable")


def test_one_python_twice_is_refused(call, torches, pythons, script):
    ran = call("bisect", "--script", script(""), pythons[0], pythons[0].replace("--good", "--bad"))
    assert (ran.code, "one Python" in ran.stderr) == (2, True)
