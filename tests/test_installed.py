"""The package as users get it: from a wheel or a git URL, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.requirements import require, require_program

ROOT = Path(__file__).parents[1]


def install(requirement, folder):
    """An environment with the package alone."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", requirement], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    return site / "contourflow"


def files_of(package):
    return {
        path.relative_to(package)
        for path in package.rglob("*.*")
        if "__pycache__" not in str(path.parent)
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder]
    subprocess.run([*build, ROOT], check=True)
    return next(folder.glob("*.whl"))


# The oldest Python that is promised, and the newest that numba supports.
@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_the_demo_runs_from_a_read_only_install(wheel, version, tmp_path):
    python, environment = require_program(f"python{version}"), tmp_path / "venv"
    # A version manager leaves stand-ins on PATH for Pythons that are not in use.
    require(subprocess.call([python, "-m", "venv", environment]) == 0, f"needs Python {version}")
    subprocess.run([environment / "bin/pip", "install", "--quiet", wheel], check=True)
    # A mount, since permissions do not stop root.
    apart = [require_program("unshare"), "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    require(subprocess.call([*apart, "true"]) == 0, "needs the right to make mount namespaces")
    script = 'mount --bind -o ro "$0" "$0" && exec "$0/bin/contourflow" demo'

    done = subprocess.run(
        [*apart, "sh", "-c", script, environment],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert "compiling" in done.stdout.lower()
    assert float(re.search(r"^J ([\d.]+)", done.stdout, re.M)[1]) >= 0.85
    assert list((tmp_path / "cache").rglob("*.nbi"))


def test_a_wheel_and_a_git_url_install_the_same_files(wheel, tmp_path):
    require((ROOT / ".git").exists(), "needs a git checkout")

    from_wheel = install(wheel, tmp_path / "wheel")
    from_git = install(f"git+{ROOT.as_uri()}", tmp_path / "git")

    assert files_of(from_git) == files_of(from_wheel) == files_of(ROOT / "contourflow")
