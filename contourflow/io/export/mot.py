"""MOTChallenge text. Its readers take only numbers, so the labels are in a second file."""

from typing import TextIO

from contourflow.io.output.reader import ResultFolder

NO_VALUE = -1


def class_numbers(results: ResultFolder) -> dict[str | None, int]:
    return {label: number for number, label in enumerate(filter(None, results.labels), 1)}


def write_mot(results: ResultFolder, file: TextIO) -> None:
    """The format counts frames and pixels from 1, and its boxes include hidden parts."""
    classes = class_numbers(results)
    for record in results.records():
        for each in record.visible:
            assert each.bbox is not None
            x, y, width, height = each.full_bbox or each.bbox
            box = (f"{value:.10g}" for value in (x + 1, y + 1, width, height))
            cells = [record.frame + 1, each.id, *box, each.confidence]
            # Ground positions stay out: TrackEval and CVAT read the eighth cell as the class.
            cells += [classes.get(each.label, NO_VALUE), NO_VALUE, NO_VALUE]
            file.write(",".join(map(str, cells)) + "\n")


def write_mot_labels(results: ResultFolder, file: TextIO) -> None:
    """Line N holds the label of class N."""
    file.writelines(" ".join(str(label).splitlines()) + "\n" for label in class_numbers(results))
