import pytest

from triage.builds.source.recipe import Recipe
from triage.builds.source.scope import Needs
from triage.config import load_settings

SETTINGS = """[build]
prepare = '''
sh $TRIAGE_CONFIG_DIR/prepare.sh > $TRIAGE_CONFIG_DIR/said.txt
git apply $TRIAGE_CONFIG_DIR/*.diff'''
patches = ["fix.patch"]
cxx-flags = "-include $TRIAGE_CONFIG_DIR/first.h"
[build.env]
TRITON_APPEND_CMAKE_ARGS = "-DCMAKE_PROJECT_INCLUDE=$TRIAGE_CONFIG_DIR/outer.cmake -DX=1"
LLVM_SYSPATH = "$TRIAGE_CONFIG_DIR/llvm"
"""
FILES = {
    "triage.toml": SETTINGS,
    "prepare.sh": 'python "$(dirname "$0")/edit.py"\ncp "$TRIAGE_CONFIG_DIR/a table.td" include/\n',
    "each.diff": "",
    "edit.py": "pass\n",
    "a table.td": "",
    "outer.cmake": "include(${CMAKE_CURRENT_LIST_DIR}/inner.cmake)\n",
    "inner.cmake": "",
    "first.h": "",
    "fix.patch": "@@ -1 +1 @@\n",
    "llvm/lib/libLLVMCore.a": "",
    "said.txt": "",
    "unrelated.sh": "",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("triage.builds.source.recipe._abi", str)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return lambda: Recipe.load(load_settings(tmp_path / "triage.toml"), Needs())


def test_each_file_that_the_settings_use_renews_the_wheels_and_few_renew_the_work_tree(load, tmp_path):
    same_wheels, new_trees = [], []
    for name, text in FILES.items():
        before = load()
        (tmp_path / name).write_text(text + "# edited\n")
        after = load()
        same_wheels += [name] if after.key == before.key else []
        new_trees += [name] if after.tree_key != before.tree_key else []
    assert same_wheels == ["triage.toml", "said.txt", "unrelated.sh"]
    assert new_trees == ["first.h"]


def test_the_number_of_jobs_and_the_users_build_folder_make_no_new_recipe(load, monkeypatch):
    before = load().key
    monkeypatch.setenv("MAX_JOBS", "3")
    monkeypatch.setenv("TRITON_BUILD_DIR", "/home/me/build")
    assert load().key == before
