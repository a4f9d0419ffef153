import os

import pytest

from tests.fake_index import FakeIndex
from triage.builds import uv_config
from triage.builds.index import Index
from triage.builds.pip_config import PipConfig
from triage.cache import Cache
from triage.config import load_settings
from triage.errors import BadInput, TriageError, Untestable
from triage.measure.environment import Environment
from triage.progress import Silent


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Pip has no settings, and uv none but the test's."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name, folder in (("XDG_CONFIG_HOME", "user"), ("XDG_CONFIG_DIRS", "system")):
        (tmp_path / folder / "uv").mkdir(parents=True)
        (tmp_path / folder / "uv/uv.toml").write_text("")
        monkeypatch.setenv(name, str(tmp_path / folder))
    (tmp_path / "project/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/src")
    return tmp_path / "project"


def test_variables_come_before_the_project_and_that_before_the_user(project, monkeypatch):
    (project / "src/pyproject.toml").write_text("[project]\nname = 'inner'\n")
    (project / "pyproject.toml").write_text(
        "[tool.uv]\nfind-links = ['wheels']\n"
        "[[tool.uv.index]]\nurl = 'http://localhost/project'\ndefault = true\n"
        "[[tool.uv.index]]\nurl = 'http://localhost/explicit'\nexplicit = true\n"
        "[[tool.uv.index]]\nname = 'our-own'\nurl = 'http://localhost/own'\n"
    )
    user = "index-url = 'http://localhost/user'\n[pip]\nextra-index-url = ['http://localhost/extra']\n"
    (project.parent / "user/uv/uv.toml").write_text(user)
    monkeypatch.setenv("UV_INDEX", "first=http://localhost/first")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "a/b")
    config = PipConfig(None)
    extras = ["http://localhost/first", "http://me:a%2Fb@localhost/own", "http://localhost/extra"]
    assert config.index_urls == ["http://localhost/project", *extras]
    assert config.find_links == [(project / "wheels").as_uri()]

    monkeypatch.setenv("PIP_INDEX_URL", "http://localhost/pip")
    assert PipConfig(None).index_urls == ["http://localhost/pip"]


def test_a_wrong_setting_is_named(project):
    (project / "uv.toml").write_text("index = 'http://localhost/simple'")
    with pytest.raises(BadInput, match=r"uv\.toml: uv's `index`"):
        PipConfig(None)


def test_a_private_package_is_never_taken_from_the_public_index(monkeypatch):
    public, private = FakeIndex(["3.4.0"]), FakeIndex()
    monkeypatch.setenv("UV_DEFAULT_INDEX", public.url)
    monkeypatch.setenv("UV_INDEX", private.url)
    public.add("9.0", name="lib")
    private.add("1.0", name="lib")
    with Environment(load_settings(), Silent()) as env:
        assert env.prebuilt.check("3.4") == "3.4.0"
        (folder,) = env.overlays.folders(["lib"])
        assert (folder / "lib-1.0.dist-info").is_dir()
        private.status = 403
        with pytest.raises(Untestable, match="gives no list"):
            env.overlays.folders(["lib>1"])
    public.close()
    private.close()


def test_a_member_of_a_workspace_has_the_roots_indexes_and_its_own_sources(project, monkeypatch):
    (project / "pyproject.toml").write_text(
        "[tool.uv.workspace]\nmembers = ['./s*']\n"
        "[[tool.uv.index]]\nname = 'ours'\nurl = 'http://localhost/old'\n"
        "[[tool.uv.index]]\nname = 'xpu'\nurl = 'http://localhost/xpu'\nexplicit = true\ndefault = true\n"
    )
    (project / "src/pyproject.toml").write_text(
        "[tool.uv.sources]\nlib = { path = '../lib' }\n"
        "Triton_XPU = [{ index = 'ours', marker = 'os_name == \"nt\"' }, { index = 'xpu' }]\n"
    )
    monkeypatch.setenv("UV_INDEX", "ours=http://localhost/new")
    settings = uv_config.read()
    assert settings.values == {"index-url": "http://localhost/new"}  # and so not PyPI
    assert settings.own_indexes == {"triton-xpu": "http://localhost/xpu"}


def test_releases_come_from_the_index_that_uv_prefers(project, tmp_path):
    public, private = FakeIndex(["3.3.0", "3.4.0"]), FakeIndex()
    private.add("3.4.0", tag="py2.py3-none-any")
    public.add("9.0", name="vendor")
    private.add("3.0", name="vendor")

    def hosts(name, settings):
        default = f"[[tool.uv.index]]\nurl = '{public.url}'\ndefault = true\n"
        (project / "pyproject.toml").write_text(default + settings)
        wheels = Index(Cache(tmp_path / "cache"), name, None, offline=False, progress=Silent()).wheels()
        own = private.url.removesuffix("simple")
        return sorted((wheel.filename.split("-")[1], wheel.url.startswith(own)) for wheel in wheels)

    extra = f"[[tool.uv.index]]\nname = 'ours'\nurl = '{private.url}'\n"
    tied = extra + "explicit = true\n[tool.uv.sources]\nvendor = { index = 'ours' }\n"
    assert hosts("triton", "") == [("3.3.0", False), ("3.4.0", False)]
    private.status = 401
    with pytest.raises(TriageError, match="gives no list"):
        hosts("triton", extra)
    private.status = 200
    assert hosts("triton", extra) == [("3.3.0", False), ("3.4.0", True)]
    assert hosts("vendor", extra) == hosts("vendor", tied) == [("3.0", True)]
    assert PipConfig(None).variables_for("vendor")["PIP_INDEX_URL"] == private.url
    public.close()
    private.close()


def test_settings_that_pip_cannot_read_do_not_mean_pypi(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("index-url = http://localhost/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with pytest.raises(BadInput, match="pip config list"):
        PipConfig(None)
