"""Real parts that tests need. A missing one skips the test for a user, and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    """The program's path, from where `.ci/run` installs it or from PATH."""
    installed = [str(TOOLS / "bin"), str(TOOLS / name / "bin")]
    folders = os.pathsep.join([*installed, os.environ["PATH"], "/usr/sbin", "/sbin"])
    path = shutil.which(name, path=folders)
    require(path, f"needs the program {name}")
    return path
