from pathlib import Path

import pytest

from contourflow import InputError
from contourflow.pipeline.launch import load_launch, make_launch, spread_over
from tests.pipeline.conftest import TOY_GRAPH

FIXTURE = Path(__file__).with_name("formats") / "launch-1.toml"
PLAIN = 'version = 1\nout = "out"\n[streams.main]\nsource = "a.mp4"\nauto = true\n'


def test_a_version_1_file_means_what_it_meant():
    launch = load_launch(FIXTURE)
    assert launch.out_of("door") == FIXTURE.parent / "results/door"
    assert launch.streams["door"].source == "rtsp://viewer:${DOOR}@127.0.0.1:8554/door"
    assert launch.streams["clip"].source == str(FIXTURE.parent / "videos/clip.mp4")
    assert launch.streams["clip"].box == ((10, 20, 30, 40),)
    assert launch.full_settings.motion.search == "none"
    assert launch.full_settings.shape.model == str(FIXTURE.parent / "walk.npz")
    assert "detect" in launch.graph_of("door").nodes.keys() - launch.graph_of("clip").nodes.keys()
    assert launch.graph_of("clip").nodes["smooth"].inputs == {"tracks": ("shape.tracks",)}
    assert launch.graph_of("clip").result == "smooth.tracks"
    assert set(launch.processes) == {
        *("capture-door", "coordinator-door", "capture-clip", "coordinator-clip"),
        *("detect", "abrupt", "pso", "levelset", "levelset-2", "shape", "smooth", "metrics"),
    }
    replica = launch.processes["levelset-2"]
    assert (replica.node, replica.host, replica.address) == (
        "levelset",
        "b",
        "tcp://b.example:5601",
    )
    assert make_launch(launch.as_table(), launch.folder).processes == launch.processes


def test_a_tilde_is_the_home_folder_only_where_a_shell_would_take_it_so(tmp_path):
    table = {"version": 1, "out": "~/out", "streams": {"main": {"source": "~clip 1.mp4"}}}
    launch = make_launch(table, tmp_path)
    assert launch.out == Path.home() / "out"
    assert launch.streams["main"].source == str(tmp_path / "~clip 1.mp4")


@pytest.mark.parametrize(
    ("streams", "cores", "more", "replicas"),
    [
        (1, 8, {}, 1),
        (3, 8, {}, 3),
        (3, 2, {}, 2),
        (70, 128, {}, 64),
        (3, 8, {"nodes": {"levelset": {"replicas": 1}}}, 1),
        (3, 8, {"nodes": {"shape": {"replicas": 2}}}, 3),
        (3, 8, {"placement": {"shape": {"address": "tcp://127.0.0.1:5601"}}}, 1),
        (3, 8, TOY_GRAPH, 0),
    ],
)
def test_streams_get_a_levelset_for_each_core_unless_told(tmp_path, streams, cores, more, replicas):
    sources = {f"s{number}": {"source": "a.mp4"} for number in range(streams)}
    launch = make_launch({"version": 1, "out": "out", "streams": sources} | more, tmp_path)
    spread = spread_over(launch, cores)
    assert [each.node for each in spread.processes.values()].count("levelset") == replicas
    assert spread.processes.items() >= launch.processes.items()
    assert spread.graph_of("s0") == launch.graph_of("s0")


@pytest.mark.parametrize(("more", "auto"), [({}, True), ({"detect": "person"}, False)])
def test_a_count_starts_what_moves_unless_there_is_a_detector(tmp_path, more, auto):
    stream = {"source": "a.mp4", "count": 2} | more
    launch = make_launch({"version": 1, "out": "out", "streams": {"main": stream}}, tmp_path)

    assert launch.streams["main"].auto == auto


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    text = FIXTURE.read_text()
    (tmp_path / "unix.toml").write_text(text)
    windows = text.replace('"videos/clip.mp4"', r"'videos\clip.mp4'").replace("\n", "\r\n")
    (tmp_path / "windows.toml").write_bytes(windows.encode("utf-8-sig"))
    tables = [load_launch(tmp_path / name).as_table() for name in ("unix.toml", "windows.toml")]
    assert tables[0] == tables[1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PLAIN.replace("source", "sorce"), ["streams.main.sorce", "did you mean 'source'"]),
        (PLAIN.replace("streams", "stream"), ["'stream'", "did you mean 'streams'"]),
        (PLAIN.replace("version = 1", "version = 2\nnew = 1"), ["version is 2"]),
        (PLAIN.replace("version = 1", ""), ["version is missing"]),
        (PLAIN.replace("main", '"../up"'), ["../up", "only letters"]),
        (PLAIN.replace("a.mp4", r"C:\videos\a.mp4"), ["line 4", "single quotes"]),
        (PLAIN.replace("a.mp4", r"clips\new.mp4"), ["streams.main.source", "single quotes"]),
        (PLAIN + "every = 0", ["streams.main.every", "greater than or equal to 1"]),
        (PLAIN + "count = 0", ["streams.main.count", "greater than or equal to 1"]),
        (PLAIN + "count = true", ["streams.main.count", "integer"]),
        (PLAIN + "later = [{frame = 3, bx = 1}]", ["later[1].bx", "did you mean 'box'"]),
        (PLAIN + 'lines = [{name = "a", pints = []}]', ["main.lines[1].pints", "'points'"]),
        (PLAIN + "[settings]\nmotion.serch = 1", ["motion.serch", "'motion.search'"]),
        (PLAIN + "[nodes.levelst]\nreplicas = 2", ["nodes.levelst", "did you mean 'levelset'"]),
        (PLAIN + '[nodes.capture]\nstage = "a:B"', ["reserved"]),
        (PLAIN + "[placement.shap]", ["placement.shap", "did you mean 'shape'"]),
        (PLAIN + '[placement.pso]\nhost = "b"', ["placement.pso.address must be tcp"]),
        (PLAIN + '[placement.pso]\naddress = "tcp://192.0.2.1:1"', ["pso.address", "needs keys"]),
        (PLAIN.encode("utf-16"), ["save it as UTF-8"]),
        ("", ["version is missing"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_names_the_file_the_key_and_the_way_out(tmp_path, content, words):
    path = tmp_path / "site.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as caught:
        load_launch(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_wrong_edge_is_named_with_the_nearest_right_one(toys, refusal):
    draw = TOY_GRAPH["nodes"]["draw"] | {"inputs": {"spots": "wander.spot"}}
    launch = toys.write(top={"nodes": TOY_GRAPH["nodes"] | {"draw": draw}})
    line = refusal("run", launch)
    assert str(launch) in line and "did you mean 'wander.spots'" in line
    assert "did you mean 'wander'" in refusal("node", "wonder", launch)


def test_a_services_table_is_checked_like_the_rest(toys, refusal):
    line = refusal("run", toys.write(top={"metrics": {"prot": 1}}))
    assert "out.toml: unknown key 'metrics.prot': did you mean 'port'" in line
