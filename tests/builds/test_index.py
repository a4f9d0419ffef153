from unittest.mock import Mock

import pytest

from tests.fake_index import FakeIndex, wheel_bytes
from triage.builds.index import Index, Wheel
from triage.cache import Cache
from triage.errors import BadInput, TriageError, Untestable
from triage.progress import Silent


@pytest.fixture
def client(index, tmp_path):
    return Index(Cache(tmp_path / "cache"), "triton", None, offline=False, progress=Silent())


@pytest.fixture
def extra(index, monkeypatch):
    served = FakeIndex()
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", served.url.replace("//", "//me:hunter2@"))
    served.authorization = "Basic bWU6aHVudGVyMg=="
    yield served
    served.close()


def test_an_extra_index_may_lack_the_package(client, extra):
    assert len(client.wheels()) == 7


def test_a_dead_extra_index_is_named_without_its_password_and_asked_again(extra, tmp_path):
    progress = Mock()
    client = Index(Cache(tmp_path / "cache"), "triton", None, offline=False, progress=progress)
    extra.add("3.5.0")
    extra.status = 403
    assert len(client.wheels()) == 7
    (note,) = progress.note.call_args.args
    assert extra.url in note and "hunter2" not in note
    extra.status = 200
    assert len(client.wheels()) == 8
    extra.status = 502
    assert len(client.wheels(refresh=True)) == 8


def test_a_dead_main_index_is_an_error_although_an_extra_one_has_wheels(client, index, extra):
    extra.add("3.5.0")
    index.status = 403
    with pytest.raises(TriageError, match="403"):
        client.wheels()


def test_the_first_index_wins_and_only_wheels_count(client, index, extra):
    yanked = index.add("3.5.0", attributes='data-yanked="broken"')
    extra.add("3.5.0")
    extra.add("3.6.0")
    extra.links["triton-3.7.0.tar.gz"] = '<a href="/files/triton-3.7.0.tar.gz">source</a>'
    wheels = {wheel.filename: wheel for wheel in client.wheels()}
    assert (len(wheels), wheels[yanked].yanked) == (9, True)


def test_no_index_leaves_only_the_folders(client, tmp_path, monkeypatch):
    file = tmp_path / "triton-3.9.0-py3-none-any.whl"
    content = wheel_bytes("3.9.0")
    file.write_bytes(content)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path} {tmp_path / 'absent'}")
    [wheel] = client.wheels()
    client.download(wheel, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == file.read_bytes() == content
    file.unlink()
    with pytest.raises(Untestable, match="cannot download"):
        client.download(wheel, tmp_path / "copy")


def test_a_cut_download_without_a_hash_is_not_taken_for_the_wheel(client, index, tmp_path):
    wheel = client.wheels()[0].model_copy(update={"hash_name": None, "hash": None})
    index.cut_downloads = 1
    client.download(wheel, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == index.files[wheel.filename]


def test_an_index_of_prebuilt_commits_does_not_replace_the_saved_releases(client, tmp_path):
    client.wheels()
    cache, nightly = Cache(tmp_path / "cache"), FakeIndex(["3.5.0+git0d4682f0"])
    commits = Index(cache, "triton", nightly.url, offline=False, progress=Silent(), has_releases=False)
    assert len(commits.wheels()) == 1
    nightly.close()
    assert len(Index(cache, "triton", None, offline=True, progress=Silent()).wheels()) == 7


def test_a_local_wheel_that_was_built_again_has_another_key(tmp_path):
    file = tmp_path / "triton-3.0.0-py3-none-any.whl"
    wheel = Wheel(filename=file.name, url=file.as_uri())
    file.write_text("old")
    first = wheel.key
    file.write_text("newer")
    assert wheel.key != first


def test_the_list_of_one_index_does_not_stand_in_for_another(client, tmp_path):
    def wheels(url, offline=False):
        return Index(Cache(tmp_path / "cache"), "triton", url, offline=offline, progress=Silent()).wheels()

    private = FakeIndex(["3.4.0"])
    client.wheels()
    private.status = 401
    with pytest.raises(TriageError, match="401"):
        wheels(private.url)
    assert len(wheels(private.url, offline=True)) == 7  # the user asked for whatever the cache has
    private.status = 200
    assert len(wheels(private.url)) == len(wheels(private.url.replace("//", "//me:new@"), offline=True)) == 1
    private.close()
    assert len(wheels(None, offline=True)) == 7


def test_a_page_of_links_keeps_its_password_for_the_download(client, extra, tmp_path, monkeypatch):
    extra.add("3.5.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", extra.url.replace("//", "//me:hunter2@") + "/triton/")
    client.download(*client.wheels(), tmp_path / "copy")
    assert extra.downloads == ["triton-3.5.0-py3-none-any.whl"]


def test_a_password_that_breaks_its_url_is_not_shown(client, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:hun/ter2@127.0.0.1/simple")
    with pytest.raises(BadInput, match="%2F") as raised:
        client.wheels()
    assert "hun" not in str(raised.value)
