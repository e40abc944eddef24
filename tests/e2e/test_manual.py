"""The manual's commands run, its links lead somewhere, and it lists every setting."""

import re
import shlex
import shutil
from itertools import cycle, islice
from pathlib import Path

import av
import click
import cv2
import pytest
import tomli_w

from contourflow.cli.main import contourflow, main
from contourflow.settings import Settings, dotted
from contourflow.synthetic import demo_scene

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Most commands get a short clip, and those that name a later frame a long one.
FRAMES = {"short.mp4": 10, "long.mp4": 122}
NAMES_A_FRAME = re.compile(r"--(at|mask-at|start) ")
# These need a camera, a running graph or a person. Other tests run their like; here they parse.
NEEDS_MORE = re.compile(r"://|--view|\.mcap|\.toml|^(control|status|demo|edit|track 0)\b")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


COMMANDS = [
    found[1]
    for page in PAGES
    for block in blocks(page, "sh")
    for found in re.finditer(r"^contourflow (.*?)(?:\s+#.*)?$", block.replace("\\\n", ""), re.M)
]


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    """A folder with the files that the manual's examples name."""
    folder, scene = tmp_path_factory.mktemp("manual"), demo_scene(size=(480, 300))
    frames, truth = (folder / "contourflow-demo/demo-scene" / name for name in ("frames", "truth"))
    for each in (frames, truth):
        each.mkdir(parents=True)
    shots = [scene.shot(index) for index in range(30)]
    for index, rendered in enumerate(shots):
        cv2.imwrite(str(frames / f"{index:05}.jpg"), rendered.image)
        cv2.imwrite(str(truth / f"{index:05}.png"), rendered.labels)
    for name, count in FRAMES.items():
        with av.open(folder / name, "w") as video:
            stream = video.add_stream("libx264", 24, {"preset": "ultrafast"}, width=480, height=300)
            for rendered in islice(cycle(shots), count):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(rendered.image, "bgr24")))
            video.mux(stream.encode())
    first = truth / "00000.png"
    aliases = {
        "clip.mp4": "short.mp4",
        "walk.mp4": "clip.mp4",
        "first.png": first,
        "fix.png": first,
    }
    for name, target in (aliases | {"masks": truth, "truth": truth}).items():
        (folder / name).symlink_to(target)
    stream = {"source": "long.mp4", "mask": str(first), "frames": 30}
    stream["lines"] = [{"name": "gate", "points": [240, 0, 240, 300]}]
    launch = {"version": 1, "out": "tracked", "streams": {"main": stream}}
    (folder / "launch.toml").write_text(tomli_w.dumps(launch))
    assert main(["run", str(folder / "launch.toml"), "--in-process"]) == 0
    return folder


def parse(words):
    command = contourflow
    while isinstance(command, click.Group):
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
    return command.make_parser(click.Context(command)).parse_args(list(words))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_the_manual_works(command, workdir, monkeypatch):
    words = shlex.split(command)
    _, left_over, _ = parse(words)
    assert left_over == []
    if NEEDS_MORE.search(command):
        return
    monkeypatch.chdir(workdir)
    for name in ("result", "results"):
        shutil.rmtree(name, ignore_errors=True)
    Path("clip.mp4").unlink()
    Path("clip.mp4").symlink_to("long.mp4" if NAMES_A_FRAME.search(command) else "short.mp4")
    if words[0] != "track":
        shutil.copytree("tracked", "results")

    assert main(words + ["--in-process"] * (words[0] == "track")) == 0


def test_the_python_example_tracks(workdir, monkeypatch, capsys):
    monkeypatch.chdir(workdir)

    exec(blocks(ROOT / "docs/python.md", "python")[0], {})

    assert capsys.readouterr().out.count("1 tracked") == 19


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(
        r"^\| `(\S+)` \| `?([^|`]*)`? \|", (ROOT / "docs/settings.md").read_text(), re.M
    )

    for key, default in dotted(Settings().model_dump(exclude={"preset"})):
        assert (key, "" if default is None else str(default).lower()) in rows
