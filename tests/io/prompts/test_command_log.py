"""The command log alone: ids, undo, and its stored form."""

import random

import pytest

from contourflow import InputError
from contourflow.io.prompts.command_log import (
    NO_PLACES,
    CommandLog,
    Present,
    in_effect,
    read_log,
    write_log,
)
from contourflow.io.prompts.stored import Prompt
from contourflow.tracking.types import Remove, Start
from contourflow.zones import check_zone_set

SIZE = (160, 96)
CORNER = [0, 0, 40, 0, 0, 24]


def regions(*names, ignore=()):
    zones = [{"name": name, "polygon": [0, 0, 9 + len(name), 0, 0, 9]} for name in names]
    return check_zone_set(zones, [], [{"polygon": each} for each in ignore])


def started():
    return CommandLog().with_launch(NO_PLACES, 0, recounts=False)


def test_any_walk_through_undo_and_redo_gives_what_a_stack_of_copies_gives(tmp_path):
    def meaning(log):
        return [(e.id, e.frame, e.point) for e in log.edits], log.places_on().regions.tables()

    rng, log, now = random.Random(0), started(), Present(5, SIZE, editable_up_to=4)
    history, at, ids = [meaning(log)], 0, []
    for step in range(150):
        action = rng.choice(["prompt", "zones", "undo", "undo", "redo"])
        if action in ("undo", "redo") and at == (0 if action == "undo" else len(history) - 1):
            with pytest.raises(InputError, match=f"nothing to {action}"):
                getattr(log, action)(now)
        elif action in ("undo", "redo"):
            log, at = getattr(log, action)(now), at + (1 if action == "redo" else -1)
        else:
            if action == "zones":
                log = log.with_regions(regions(f"zone {step}"), now)
            else:
                prompt = Prompt.checked(0, step, SIZE, point=(step, 9))
                log = log.with_prompt(prompt.model_copy(update={"scope": "both"}), now)
                ids.append(log.prompts[-1].id)
            history, at = [*history[: at + 1], meaning(log)], at + 1
        write_log(tmp_path / "prompts.json", log, sync=False)
        log = read_log(tmp_path / "prompts.json")
        assert meaning(log) == history[at]
        assert (len(log.undoable), len(log.undone)) == (at, len(history) - 1 - at)
    assert ids == list(range(1, len(ids) + 1))


def test_regions_keep_their_place_in_the_scene_when_the_frames_change_size():
    log = started().with_regions(regions("a", ignore=[CORNER]), Present(0, SIZE))
    large = log.places_on().at((320, 288))
    assert large.ignore[0].polygon == ((0, 0), (80, 0), (0, 72))

    # A client sends back what it was shown, with one more.
    shown = large.tables()
    again = check_zone_set(shown["zones"], [], [*shown["ignore"], {"polygon": CORNER}])
    small = log.with_regions(again, Present(9, (320, 288))).places_on().at(SIZE)
    assert [each.polygon for each in small.ignore] == [
        ((0, 0), (40, 0), (0, 24)),
        ((0, 0), (20, 0), (0, 8)),
    ]
    assert small.zones[0].polygon == regions("a").zones[0].polygon


def test_a_live_log_stays_short():
    log = started()
    for frame in range(200):
        now = Present(frame, SIZE, next_id=frame + 1)
        log = log.with_prompt(Prompt.checked(0, frame, SIZE, point=(9, 9)), now)
        log = log.with_regions(regions(f"zone {frame}"), now).trimmed(frame - 50)
    assert [each.frame for each in log.prompts] == list(range(150, 200))
    assert len(log.places) < 50 and log.highest_reserved() == 200


def test_of_one_frames_commands_only_those_that_have_an_effect_are_sent():
    box, click = Start(1, box=(0, 0, 9, 9)), Start(1, include=((3, 3),))
    assert in_effect([box, click, Remove(1)], ids=[]) == []
    assert [type(each) for each in in_effect([box, Remove(1)], ids=[1])] == [Remove]
    assert in_effect([Remove(1), box, click], ids=[1]) == [box, click]
    assert in_effect([click], ids=[]) == []
