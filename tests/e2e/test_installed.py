"""The package as users get it: from a wheel or a git URL, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.cameras import RtspFeed, centre, self_signed, write_clip
from tests.support.media import frame_times
from tests.support.processes import records_in
from tests.support.requirements import require, require_program

ROOT = Path(__file__).parents[2]


def install(requirement, folder):
    """An environment with the package alone."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run(
        [*pip, "install", "--quiet", "--no-deps", "--no-compile", requirement], check=True
    )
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
    build = [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", folder]
    subprocess.run([*build, ROOT], check=True)
    return next(folder.glob("*.whl"))


# The oldest Python that is promised with the oldest libraries, and the newest of both.
@pytest.fixture(scope="module", params=[("3.10", "lowest-direct"), ("3.15", "highest")], ids=min)
def installed(request, wheel, tmp_path_factory):
    """Runs `contourflow` from a read-only install, and gives what it printed."""
    (version, resolution), folder = request.param, tmp_path_factory.mktemp("installed")
    python, environment = require_program(f"python{version}"), folder / "venv"
    # A version manager leaves stand-ins on PATH for Pythons that are not in use.
    made = subprocess.call([python, "-m", "venv", "--without-pip", environment])
    require(made == 0, f"needs Python {version}")
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", environment]
    uv += ["--only-binary", ":all:", "--resolution", resolution]
    # Naming the project's file makes its dependencies direct ones.
    subprocess.run([*uv, wheel, "--requirements", ROOT / "pyproject.toml"], check=True)
    # A mount, since permissions do not stop root.
    apart = [require_program("unshare"), "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
    require(subprocess.call([*apart, "true"]) == 0, "needs the right to make mount namespaces")
    script = 'mount --bind -o ro "$0" "$0" && exec "$0/bin/contourflow" "$@"'
    variables = {
        "XDG_CACHE_HOME": str(folder / "cache"),
        "PYTHONPATH": "",
        # uv compiles no bytecode, and few of the libraries' modules are needed.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONWARNINGS": "default::DeprecationWarning",
    }

    def run(*words):
        done = subprocess.run(
            [*apart, "sh", "-c", script, environment, *map(str, words)],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert not re.findall(r"/contourflow/\S+ \w*Warning.*", done.stderr)
        return done.stdout

    return SimpleNamespace(run=run, cache=folder / "cache", first_demo=run("demo"))


@pytest.mark.timeout(600)
def test_the_demo_runs_from_a_read_only_install(installed):
    assert "compiling" in installed.first_demo.lower()
    assert float(re.search(r"^J ([\d.]+)", installed.first_demo, re.M)[1]) >= 0.85
    assert list(installed.cache.rglob("*.nbi"))


@pytest.mark.timeout(600)
def test_an_install_tracks_a_video_file_and_a_feed(installed, tmp_path):
    clip, certificate = write_clip(tmp_path / "clip.mp4"), self_signed(tmp_path / "camera.pem")
    track = ["track", "--point", "160,120", "--frames", 12, "--overlay", "--out"]

    installed.run(*track, tmp_path / "file", clip)
    with RtspFeed(tmp_path, clip, certificate=certificate) as feed:
        installed.run(*track, tmp_path / "feed", feed.address)
        secure = feed.tls_addresses["rtsps"]
        assert "320x240" in installed.run("doctor", secure, "--ca-file", certificate)
        with pytest.raises(AssertionError, match="self-signed"):
            installed.run("doctor", secure)

    for out in (tmp_path / "file", tmp_path / "feed"):
        records = records_in(out)
        assert len(records) == len(frame_times(out / "overlay.mp4")) == 12
        (disc,) = records[-1]["objects"]
        assert disc["bbox"][2:] == pytest.approx([69, 69], abs=4)
    (disc,) = records_in(tmp_path / "file")[-1]["objects"]
    assert disc["centroid"] == pytest.approx(centre(11), abs=1.5)


def test_a_wheel_and_a_git_url_install_the_same_files(wheel, tmp_path):
    require((ROOT / ".git").exists(), "needs a git checkout")

    from_wheel = install(wheel, tmp_path / "wheel")
    from_git = install(f"git+{ROOT.as_uri()}", tmp_path / "git")

    assert files_of(from_git) == files_of(from_wheel) == files_of(ROOT / "contourflow")
