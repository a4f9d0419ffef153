import pytest

from triage.builds.source.reuse import plan_edits

OLD = {
    "python/triton/__init__.py": "100644 init",
    "python/triton/tools/__init__.py": "100644 empty",
    "python/triton/version.py": "100644 template",
    "third_party/nvidia/backend/__init__.py": "100644 empty",
    "third_party/nvidia/backend/driver.c": "100644 driver",
    "third_party/proton/proton/viewer.py": "100644 viewer",
    "scripts/generate.py": "100644 generator",
    "docs/notice.md": "100644 notice",
    "python/triton/linked.py": "100644 linked",
}
MEMBERS = {
    "triton/__init__.py": "init",
    "triton/tools/__init__.py": "empty",
    "triton/version.py": "filled-in",
    "triton/backends/nvidia/__init__.py": "empty",
    "triton/backends/nvidia/driver.c": "driver",
    "triton/NOTICE": "notice",
    "triton/linked.py": "linked",
    "triton/alias.py": "linked",
}


@pytest.mark.parametrize(
    ("path", "member"),
    [
        ("third_party/nvidia/backend/driver.c", "triton/backends/nvidia/driver.c"),
        ("third_party/nvidia/backend/__init__.py", "triton/backends/nvidia/__init__.py"),
        ("python/triton/added.py", "triton/added.py"),
    ],
)
def test_a_file_goes_where_the_wheel_has_its_folder(path, member):
    assert plan_edits(OLD, MEMBERS, OLD | {path: "100644 new"}) == {member: path}


@pytest.mark.parametrize("path", ["third_party/proton/proton/viewer.py", "python/test/test_core.py"])
def test_what_the_wheel_leaves_out_changes_nothing(path):
    assert plan_edits(OLD, MEMBERS, OLD | {path: "100644 new"}) == {}


@pytest.mark.parametrize(
    "change",
    [
        {"python/triton/version.py": "100644 new"},  # the build rewrites it
        {"scripts/generate.py": "100644 new"},  # the build may run it
        {"python/triton/package/__init__.py": "100644 new"},  # setup.py may not list it
        {"python/triton/tools/__init__.py": "100644 new"},  # which of the empty files it is cannot be told
        {"docs/notice.md": "100644 new"},  # shipped under another name
        {"python/triton/link.py": "120000 new"},
        {"python/triton/examples/__init__.py": "100644 new"},  # a package, despite its name
        {"python/triton/table.md": "100644 new"},  # it may be package data
        {"python/triton/linked.py": "100644 new"},  # shipped under a second name too
    ],
)
def test_a_doubt_means_a_build(change):
    assert plan_edits(OLD, MEMBERS, OLD | change) is None


def test_without_its_init_a_package_may_no_longer_be_shipped():
    new = {path: entry for path, entry in OLD.items() if path != "python/triton/__init__.py"}
    assert plan_edits(OLD, MEMBERS, new) is None
