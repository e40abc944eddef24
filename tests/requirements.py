"""Real parts that tests need. A missing one skips the test for a user, and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / ".tools"


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    """The program's path, from PATH or from where `.ci/run` installs it."""
    installed = [str(TOOLS / "bin"), str(TOOLS / name / "bin"), "/usr/sbin", "/sbin"]
    folders = os.pathsep.join([os.environ["PATH"], *installed])
    path = shutil.which(name, path=folders)
    require(path, f"needs the program {name}")
    return path
