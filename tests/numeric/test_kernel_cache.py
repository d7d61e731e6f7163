import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import worker.numeric

CALLER = """
from worker.inner.callee import step
from worker.numeric import kernel
@kernel
def twice(): return 2 * step()
"""
CALLEE = """
from worker import (
    constants,
)
from worker.numeric import inner
@inner
def step(): return constants.STEP
"""
ASK = "from worker.caller import twice; print(twice(), len(twice.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A kernel that calls another file's, which uses a third file's constant."""
    root = tmp_path / "worker"
    shutil.copytree(
        Path(worker.numeric.__file__).parent, root / "numeric", ignore=shutil.ignore_patterns("__py*")
    )
    (root / "inner").mkdir()
    sources = {"__init__": "", "caller": CALLER, "inner/callee": CALLEE, "constants": "STEP = 1", "other": ""}
    for name, source in sources.items():
        (root / f"{name}.py").write_text(source)
    return root


def run(package, home):
    """The kernel's result, and whether it came from the cache."""
    own = {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", ASK], cwd=package.parent, env=os.environ | own
    )
    return tuple(map(int, printed.split()))


def test_an_edit_to_anything_that_a_kernel_uses_compiles_it_again_and_no_other_edit_does(package, tmp_path):
    assert run(package, tmp_path) == (2, 0)
    (package / "other.py").write_text("edited = True")
    assert run(package, tmp_path) == (2, 1)
    (package / "constants.py").write_text("STEP = 5")
    assert run(package, tmp_path) == (10, 0)
    assert len(list(package.glob("__pycache__/caller.*.nbi"))) == 1


def test_an_install_that_cannot_be_written_to_uses_the_users_cache_or_none(package, tmp_path):
    # A file in a folder's place stops even root.
    for blocked in (package / "__pycache__", package / "inner/__pycache__", tmp_path / "blocked"):
        blocked.touch()
    assert run(package, tmp_path / "blocked") == (2, 0)
    assert [run(package, tmp_path / "home") for _ in range(2)] == [(2, 0), (2, 1)]
