import functools
import http.server
import json
import shutil
import subprocess
import tarfile
import threading

import pytest

from tests.toyrepo import BROKEN, MENDED, ToyRepo, library
from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.downloads import offline_variables
from triage.cache import Cache
from triage.config import load_settings
from triage.history.pins import PinChange, pin_changes
from triage.history.repository import Repository
from triage.process import in_parallel

# Like Triton's build, it keeps one LLVM and deletes any other.
FETCH = """import json, os, pathlib, shutil, tarfile, urllib.request
pin = json.load(open("cmake/llvm-info.json"))
name = f"llvm-{pin['llvm_hash']}-{pin['build_number']}"
root = pathlib.Path(os.environ["TRITON_HOME"], ".triton/llvm")
if not (root / name / "version.txt").exists():
    shutil.rmtree(root, ignore_errors=True)
    tarfile.open(fileobj=urllib.request.urlopen(os.environ["SERVER"] + name), mode="r|").extractall(root)
shutil.copy(root / name / "version.txt", "python/toy/llvm.txt")
"""


def pin(llvm, build_number=1):
    return {"cmake/llvm-info.json": json.dumps({"llvm_hash": llvm, "build_number": build_number})}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its address, and the names that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path[1:])

    for name in ("llvm-a-1", "llvm-a-2", "llvm-b-1", "llvm-c-1"):
        (tmp_path / "version.txt").write_text(name)
        with tarfile.open(tmp_path / name, "w") as archive:
            archive.add(tmp_path / "version.txt", f"{name}/version.txt")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/", asked
        httpd.shutdown()


@pytest.mark.once
def test_each_llvm_is_downloaded_once_and_never_when_offline(tmp_path, server):
    address, asked = server
    repo = ToyRepo(tmp_path / "toy")
    together = [repo.commit("Pin", pin("a") | {"fetch.py": FETCH}), repo.commit("Change", library(1))]
    rebuilt = repo.commit("The same LLVM, built again", pin("a", 2))
    back = repo.commit("Go back", pin("a") | library(2))
    failing = repo.commit("Fail after the download", pin("c") | BROKEN)
    mended = repo.commit("Mend", MENDED)
    bumped = repo.commit("Bump", pin("b"))
    settings = load_settings(repo.settings(prepare='"$TRIAGE_PYTHON" fetch.py', env={"SERVER": address}))
    repository, cache = Repository.open(repo.path), Cache(tmp_path / "cache")
    online = SourceBuilder(repository, settings, cache)
    offline = SourceBuilder(repository, settings.model_copy(update={"offline": True}), cache)
    builds = [*in_parallel(online.build, together, 2), online.build(rebuilt), offline.build(back)]
    used = [(build.folder / "toy/llvm.txt").read_text() for build in builds]
    assert used == ["llvm-a-1", "llvm-a-1", "llvm-a-2", "llvm-a-1"]
    with pytest.raises(Unbuildable, match=r"broken\.c"):
        online.build(failing)
    offline.build(mended)
    with pytest.raises(Unbuildable, match="--offline") as raised:
        offline.build(bumped)
    assert not raised.value.lasting
    assert asked == ["llvm-a-1", "llvm-a-2", "llvm-c-1"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_downloads_nothing_when_offline(server):
    address, asked = server
    command = [shutil.which("curl"), "--silent", "--show-error", f"{address}llvm-a-1"]
    refused = subprocess.run(command, env=offline_variables(), capture_output=True, text=True)
    assert "Unsupported proxy" in refused.stderr
    assert asked == []


def test_a_new_build_of_the_same_llvm_moves_a_pin():
    assert pin_changes(pin("a").get, pin("a", 2).get) == [PinChange("llvm build", "1", "2")]
    assert pin_changes(pin("a", 2).get, pin("b").get) == [PinChange("llvm", "a", "b")]
    assert pin_changes({"cmake/llvm-hash.txt": "a"}.get, pin("a").get) == []
