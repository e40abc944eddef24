"""Prints what TrackEval and CVAT's reader make of the exports. Runs in their own environment."""

import json
import sys
from contextlib import redirect_stdout

import datumaro
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR


def scored(folder, frames):
    """`folder` holds the ground truth as gt.txt, and the export as export/mot.txt."""
    config = {"GT_FOLDER": folder, "GT_LOC_FORMAT": "{gt_folder}/gt.txt", "SKIP_SPLIT_FOL": True}
    config |= {"TRACKERS_FOLDER": folder, "TRACKERS_TO_EVAL": ["export"], "TRACKER_SUB_FOLDER": ""}
    dataset = MotChallenge2DBox(config | {"SEQ_INFO": {"mot": frames}})
    data = dataset.get_preprocessed_seq_data(
        dataset.get_raw_seq_data("export", "mot"), "pedestrian"
    )
    scores = CLEAR().eval_sequence(data)
    return [float(scores["MOTA"]), float(scores["MOTP"])]


def annotations(folder):
    dataset = datumaro.Dataset.import_from(folder, "mot_seq")
    labels = dataset.categories()[datumaro.AnnotationType.label]
    return [
        {"frame": int(item.id), "label": labels[each.label].name, "box": each.get_bbox()}
        | each.attributes
        for item in dataset
        for each in item.annotations
    ]


if __name__ == "__main__":
    run, frames, *sequences = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        found = [scored(run, int(frames)), *map(annotations, sequences)]
    print(json.dumps(found))
