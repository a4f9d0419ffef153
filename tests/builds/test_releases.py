import base64
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fake_index import wheel_bytes

pytestmark = pytest.mark.once


@pytest.fixture
def scan(cli, index, script):
    path = script("")
    return lambda *flags, **options: cli("bisect", "--script", path, "--json", *flags, **options)


def outcomes(ran):
    return {each["revision"]: each["outcome"] for each in ran.json["revisions"]}


def test_default_is_the_newest_of_the_last_four_lines(scan, index):
    index.add("3.5.0rc1")
    index.add("3.4.0+git0d4682f0")
    index.add("3.5.0+git1d4682f0")
    index.add("3.4.1", attributes='data-yanked="broken"')
    assert list(outcomes(scan())) == ["3.1.0", "3.2.0", "3.3.1", "3.4.0"]


def test_one_end_is_enough_and_either_order_works(scan):
    assert list(outcomes(scan("--good", "3.3"))) == ["3.3.0", "3.3.1", "3.4.0"]
    assert list(outcomes(scan("--bad", "3.1.0"))) == ["3.0.0", "3.1.0"]
    assert list(outcomes(scan("--good", "3.2.0", "--bad", "3.0.0"))) == ["3.0.0", "3.1.0", "3.2.0"]


def test_release_without_a_wheel_for_this_python_is_untestable(scan, index):
    index.add("3.5.0", tag="cp27-cp27mu-manylinux1_x86_64")
    ran = scan("--good", "3.4.0")
    assert (ran.code, ran.json["status"]) == (1, "inconclusive")
    assert "no wheel for Python" in ran.json["revisions"][1]["signature"]


def test_four_runs_on_one_cache_download_each_wheel_once(scan, index):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: scan("--good", "3.3.1", "--env", f"RUN={n % 3}"), range(4)))
    assert [outcomes(ran) for ran in runs] == [{"3.3.1": "pass", "3.4.0": "pass"}] * 4
    assert len(index.downloads) == 2


def test_works_from_the_cache_when_the_index_is_gone(scan, index, tmp_path):
    scan("--good", "3.3.1")
    index.status = 503
    [listing] = (tmp_path / "cache/listings").iterdir()
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"fetched": 0}))
    ran = scan("--good", "3.3.1")
    assert outcomes(ran) == {"3.3.1": "pass", "3.4.0": "pass"} and "the saved one is used" in ran.stderr
    assert outcomes(scan("--good", "3.3.0", "--offline"))["3.3.0"] == "untestable"


def test_an_index_that_refuses_is_named(scan, index):
    index.status = 503
    ran = scan()
    assert ran.code == 1
    assert "503" in ran.stderr and "--index-url" in ran.stderr


def test_cut_download_is_tried_again(scan, index):
    index.cut_downloads = 2
    assert set(outcomes(scan("--good", "3.3.1")).values()) == {"pass"}


def test_wrong_hash_is_never_unpacked(scan, index, tmp_path):
    index.files["triton-3.4.0-py3-none-any.whl"] = wheel_bytes("6.6.6")
    assert "sha256" in scan("--good", "3.3.1").json["revisions"][1]["signature"]
    assert len(list((tmp_path / "cache/wheels").iterdir())) == 1


@pytest.mark.parametrize("damage", ["cut", "delete", "manifest"])
def test_damaged_entry_is_made_again(scan, tmp_path, damage):
    scan("--good", "3.3.1")
    for folder in (tmp_path / "cache/wheels").iterdir():
        if damage == "delete":
            shutil.rmtree(folder / "triton")
        else:
            (folder / ("triton/__init__.py" if damage == "cut" else ".triage-entry.json")).write_text("(")
    assert set(outcomes(scan("--good", "3.3.1")).values()) == {"pass"}


def test_wheel_cannot_write_outside_its_folder(scan, index, tmp_path):
    index.add("3.5.0", files={"../../../../../escaped": "x"})
    assert "outside" in scan("--good", "3.4.0").json["revisions"][1]["signature"]
    assert not list(tmp_path.rglob("escaped"))


def test_index_password_is_used_and_never_stored(scan, index, tmp_path):
    index.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    ran = scan("--good", "3.3.1", env={"PIP_INDEX_URL": index.url.replace("//", "//me:hunter2@")})
    assert set(outcomes(ran).values()) == {"pass"}
    assert not [path for path in tmp_path.rglob("*.*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_wheel_files_and_another_distribution(cli, index, script, tmp_path):
    for version in ("1", "2"):
        (tmp_path / f"{version}.whl").write_bytes(wheel_bytes(version))
    path = script("assert version == '1'")
    ran = cli("bisect", "--script", path, "--good", "1.whl", "--bad", "2.whl", "--json")
    assert outcomes(ran) == {"1.whl": "pass", "2.whl": "fail"}
    for version, own in (("3.7.0", "1"), ("3.8.0", "2")):
        index.add(version, name="vendor", files={"triton/__init__.py": f"__version__ = {own!r}"})
    ran = cli("bisect", "--script", path, "--distribution", "vendor", "--json", "--out", "r.md")
    assert outcomes(ran) == {"3.7.0": "pass", "3.8.0": "fail"}
    report = (tmp_path / "r.md").read_text()
    assert "pip install vendor==3.7.0" in report and "--distribution=vendor" in report


def test_with_puts_a_package_in_front(cli, index, script):
    index.add("0.1", name="packaging")
    path = script("import packaging; assert packaging.__version__ == '0.1'")
    ran = cli("bisect", "--script", path, "--good", "3.3.1", "--with", "packaging==0.1", "--json")
    assert set(outcomes(ran).values()) == {"pass"}


def test_cache_prunes_to_the_cap_and_keeps_runs(scan, cli):
    run = scan("--good", "3.3.1").json["run"]
    assert cli("cache", "prune", "--json").json["freed_bytes"] == 0
    pruned = cli("cache", "prune", "--cap", "0", "--json").json
    assert (pruned["areas"]["wheels"], pruned["runs"]) == (0, [run])
    assert cli("report", run, "--json").json["status"] == "none"


def test_the_back_end_of_an_installed_triton_xpu_stays_out_of_the_revision(scan, index, script, tmp_path):
    points = "[triton.backends]\n{0} = triton.backends.{0}\n"
    discovery = "from importlib.metadata import entry_points\n"
    discovery += "names = {point.name for point in entry_points().select(group='triton.backends')}\n"
    files = {"triton/backends/__init__.py": discovery, "triton/backends/own/__init__.py": ""}
    index.add("3.5.0", files=files | {"triton-3.5.0.dist-info/entry_points.txt": points.format("own")})
    installed = tmp_path / "site/triton_xpu-3.6.0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: triton-xpu\nVersion: 3.6.0\n")
    (installed / "entry_points.txt").write_text(points.format("intel") + "plugin = my_plugin\n")
    script("if version == '3.5.0':\n  import triton.backends as b\n  assert b.names == {'own', 'plugin'}")
    ran = scan("--good", "3.4.0", env={"PYTHONPATH": str(installed.parent)})
    assert outcomes(ran) == {"3.4.0": "pass", "3.5.0": "pass"}, ran.stdout
