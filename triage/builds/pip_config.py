"""Pip's settings for an install: where it looks for wheels, and how it connects. Uv's may stand in."""

import ast
import contextlib
import importlib.util
import os
import ssl
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from triage import process
from triage.builds import uv_config
from triage.errors import BadInput, Untestable
from triage.files import digest
from triage.redaction.echoes import without_credentials

_DEFAULT_INDEX = "https://pypi.org/simple"
_SOURCES = ("index-url", "extra-index-url", "find-links", "no-index")
_SECTIONS = ("global.", "install.", ":env:.")  # a later one wins
# Nobody else can publish these on PyPI, and a project's own index may have only a few of their releases.
_WELL_KNOWN = ("triton", "torch")


class PipConfig:
    def __init__(self, index_url: str | None) -> None:
        """`index_url` takes the place of all of pip's indexes."""
        self._index_url = index_url
        self._values = _read()
        self._uv: uv_config.UvSettings | None = None
        if not index_url and self._values.keys().isdisjoint(_SOURCES):
            self._uv = uv_config.read()
            self._values |= self._uv.values

    @property
    def follows_uv(self) -> bool:
        """Pip mixes all its indexes, and goes on without one. Uv ranks them, and needs each to answer."""
        return self._uv is not None

    @property
    def index_urls(self) -> list[str]:
        """The main one first."""
        if self._index_url:
            return [_as_url(self._index_url)]
        if self._values.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            return []
        locations = [self._values.get("index-url", _DEFAULT_INDEX), *self._list("extra-index-url")]
        return [_as_url(location) for location in locations]

    @property
    def find_links(self) -> list[str]:
        return [_as_url(location) for location in self._list("find-links")]

    def indexes_for(self, package: str) -> list[str]:
        """Those that list its releases, the one to prefer first. Raises `Untestable`."""
        if not self._uv:
            return self.index_urls
        first = self._first_index(package, self._uv)
        if package not in _WELL_KNOWN:
            return first
        return list(dict.fromkeys([*first, *self.index_urls[1:], *self.index_urls[:1]]))

    def variables_for(self, package: str) -> dict[str, str]:
        """What makes pip install it from where uv would. Raises `Untestable`.

        Pip takes the newest of all indexes, so a public package could pass for a private one.
        """
        if not self._uv:
            return {}
        values = dict(self._uv.values)
        values.pop("extra-index-url", None)
        for url in self._first_index(package, self._uv):
            values |= {"index-url": url, "no-index": "0"}
        return {f"PIP_{key.replace('-', '_').upper()}": value for key, value in values.items()}

    def _first_index(self, package: str, uv: uv_config.UvSettings) -> list[str]:
        """The one that uv takes it from, if there is any."""
        if package in uv.own_indexes:
            return [_as_url(uv.own_indexes[package])]
        for url in self.index_urls[1:]:
            if self._has(url, package):
                return [url]
        return self.index_urls[:1]

    def _has(self, url: str, package: str) -> bool:
        if url.startswith("file:"):
            return Path(unquote(urlsplit(url).path), package).is_dir()
        try:
            with self.client() as client:
                response = client.get(f"{url.rstrip('/')}/{package}/")
                if lacks_package(response):
                    return False
                response.raise_for_status()
        except Exception as error:  # unearth's HTTP library, and so its errors, differ by version
            raise Untestable(f"{without_credentials(url)} gives no list of {package}") from error
        return True

    def client(self) -> Any:
        """An HTTP client with pip's certificates, proxy, timeout and credentials. Close it after use."""
        from unearth.auth import MultiDomainBasicAuth
        from unearth.fetchers import PyPIClient

        options: dict[str, Any] = {}
        if "cert" in self._values:
            options["verify"] = ssl.create_default_context(cafile=self._values["cert"])
        if "proxy" in self._values:
            options["proxy"] = self._values["proxy"]
        client = PyPIClient(
            trusted_hosts=self._list("trusted-host"),
            cert=self._values.get("client-cert"),
            timeout=float(self._values.get("timeout") or self._values.get("default-timeout") or 15),
            follow_redirects=True,
            **options,
        )
        own = self._uv.own_indexes.values() if self._uv else ()
        client.auth = MultiDomainBasicAuth(
            prompting=False, index_urls=[*self.index_urls, *self.find_links, *own]
        )
        return client

    def _list(self, key: str) -> list[str]:
        return self._values.get(key, "").split()


def pip_command() -> list[str]:
    """The pip that came with triage, wherever that is installed. Nothing on PYTHONPATH gets in its way."""
    spec = importlib.util.find_spec("pip")
    if not spec or not spec.origin:
        raise BadInput("triage is installed without pip, which it needs. Install it with its dependencies.")
    return [sys.executable, "-I", str(Path(spec.origin).parent)]


def lacks_package(response: Any) -> bool:
    """Whether an index answers that it has no such package. PyTorch's says so with a 403."""
    is_pytorchs = response.url.host == "download.pytorch.org"
    return bool(response.status_code == 404 or (response.status_code == 403 and is_pytorchs))


def stamp(index_url: str | None) -> str:
    """Changes with the indexes that are set, but not with a password. It does not start pip."""
    settings = [index_url or ""]
    settings += [os.environ.get(f"PIP_{key.replace('-', '_').upper()}", "") for key in _SOURCES]
    for file in _pip_files():
        with contextlib.suppress(OSError):
            settings.append(file.read_text(errors="replace"))
    with contextlib.suppress(BadInput, OSError):  # it is raised again if uv's settings count
        settings.append("" if index_url else repr(uv_config.read()))
    return digest([without_credentials(text) for text in settings])


def _pip_files() -> list[Path]:
    folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    folders.append(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    names = [f"{folder}/pip/pip.conf" for folder in folders]
    names += [
        "/etc/pip.conf",
        "~/.pip/pip.conf",
        f"{sys.prefix}/pip.conf",
        os.environ.get("PIP_CONFIG_FILE", ""),
    ]
    return [Path(name).expanduser() for name in names if name]


def _read() -> dict[str, str]:
    """Pip has no API, and unearth does not read pip's settings."""
    listed = process.run(process.Command([*pip_command(), "config", "list"], timeout=60))
    if not listed.ok:  # its message may quote a line with a password
        raise BadInput("Pip cannot read its settings. `pip config list` shows why.")
    values = {}
    for section in _SECTIONS:
        for line in listed.stdout.splitlines():
            key, _, quoted = line.partition("=")
            if key.startswith(section) and ast.literal_eval(quoted):
                values[key.removeprefix(section)] = ast.literal_eval(quoted)
    return values


def _as_url(location: str) -> str:
    if "://" not in location:
        return Path(location).expanduser().absolute().as_uri()
    try:
        _ = urlsplit(location).port
    except ValueError:  # its text holds a part of the password
        raise BadInput(
            "The URL of a package index is not valid. In a password, write / as %2F, # as %23 and ? as %3F."
        ) from None
    return location
