"""`summary.json`."""

from contourflow.io.output.layout import FORMAT, SUMMARY, write_json
from contourflow.pipeline.launch import Launch
from contourflow.pipeline.stream.checkpoint import Progress
from contourflow.pipeline.stream.status import StatusBoard, tracking_ms


def write_summary(
    launch: Launch, stream: str, progress: Progress, board: StatusBoard, finished: bool
) -> None:
    graph, restarts = launch.graph_of(stream), progress.all_restarts()
    stages = {}
    for node in ("capture", *graph.nodes, "coordinator"):
        calls, cpu_s = progress.costs.get(node, (0, 0.0))
        per_call_ms = round(1000 * cpu_s / max(calls, 1), 3)
        stages[node] = {"calls": calls, "ms": round(1000 * cpu_s, 3), "ms_per_call": per_call_ms}
    summary = {
        "format": FORMAT,
        "finished": finished,
        "frames": progress.frames,
        "dropped": progress.dropped,
        "skipped": progress.skipped,
        "seconds": round(progress.seconds, 4),
        "fps": round(progress.frames / progress.seconds, 2) if progress.seconds else 0.0,
        "tracking_ms": tracking_ms(progress, graph),
        "latency_ms": board.latency_ms(),
        "stages": stages,
        "restarts": sum(restarts.values()),
        "restarts_by_node": restarts,
        "settings": launch.full_settings.model_dump(mode="json"),
    }
    write_json(launch.out_of(stream) / SUMMARY, summary)
