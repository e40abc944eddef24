"""Animals in an arena, seen from above, with their true places."""

from dataclasses import replace

import cv2
import numpy as np

from contourflow.frames import Frame
from contourflow.pipeline.coordinator.look_ahead import LookAhead
from contourflow.pipeline.engine import Engine, LoopState
from contourflow.pipeline.executors.local import LocalStages, one_thread
from contourflow.pipeline.graph import standard_graph
from contourflow.settings import Settings
from contourflow.tracking.types import StreamOptions

FPS = 15


def floor(size=(240, 180)):
    """Mottled, with a margin of 40 px for the camera to move in."""
    noise = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)
    grey = 170 + 9 * cv2.resize(noise, (size[0] + 80, size[1] + 80), interpolation=cv2.INTER_CUBIC)
    return cv2.cvtColor(cv2.convertScaleAbs(grey), cv2.COLOR_GRAY2BGR)


def shot(ground, places, axes=(11, 5), angles=None, shade=30, pan=0):
    image = ground[40:-40, 40 + pan : pan - 40].copy()
    for n, (x, y) in enumerate(places):
        ellipse = (x - pan - 0.5, y - 0.5), (2 * axes[0], 2 * axes[1]), angles[n] if angles else 0
        cv2.ellipse(image, ellipse, (shade,) * 3, -1)
    return image


def path(*stops):
    """Straight lines between (frame, x, y), as a place for each frame."""
    frames, *axes = np.transpose(stops)
    return np.transpose([np.interp(np.arange(frames[-1] + 1), frames, each) for each in axes])


def first_pass(images, count=None, looks_ahead=True):
    """For each frame, the tracks in view by their ids."""
    frames = [Frame(n, n / FPS, image) for n, image in enumerate(images)]
    samples = dict(enumerate(frames[:: max(len(frames) // 24, 1)]))
    ahead, options = LookAhead(samples.get, count), StreamOptions(auto=True, count=count)
    engine = Engine(standard_graph(auto=True), Settings(), options=options)
    stages, loop, found = LocalStages(engine.stages), LoopState(), []
    with one_thread():
        for frame in frames:
            following = frames[1] if looks_ahead and not frame.index else None
            if looks_ahead:
                engine.options = replace(options, empty=ahead.empty_scene(loop, frame, following))
            result = engine.step(loop, frame, stages, following=following)
            loop = result.loop
            found.append({each.id: each for each in result.tracks if each.status != "lost"})
    return found


def ids_in(found):
    return set().union(*found)


def held(found, places, radius_px):
    """The share of frames on which the best single id is within the radius of a path."""
    near = [
        [
            n in tracks and np.hypot(*(at - tracks[n].outline.centroid)) <= radius_px
            for tracks, at in zip(found, places, strict=True)
        ]
        for n in ids_in(found)
    ]
    return max(map(np.mean, near), default=0)
