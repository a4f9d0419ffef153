import pytest

from triage.cache import Cache


def filled(size):
    return lambda folder: (folder / "file").write_bytes(b"x" * size)


def test_failed_fill_leaves_nothing(tmp_path):
    def fill(folder):
        filled(1)(folder)
        raise KeyError

    cache = Cache(tmp_path)
    with pytest.raises(KeyError):
        cache.entry("area", "key", fill)
    assert cache.find("area", "key") is None
    assert not list((tmp_path / "scratch").iterdir())


def test_prune_spares_what_another_run_uses(tmp_path):
    maker, user = Cache(tmp_path), Cache(tmp_path)
    for key in "abc":
        maker.entry("area", key, filled(1000))
    maker.close()
    user.find("area", "b")
    assert {entry.key for entry in maker.prune(0)} == {"a", "c"}
    assert maker.keys("area") == ["b"]


def test_abandoned_scratch_is_swept_and_live_scratch_is_not(tmp_path):
    with Cache(tmp_path).scratch() as live:
        (tmp_path / "scratch/abandoned").mkdir()
        Cache(tmp_path)
        assert list((tmp_path / "scratch").iterdir()) == [live.parent]
