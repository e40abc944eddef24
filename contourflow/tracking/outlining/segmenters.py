"""Which method each value of `levelset.force` names."""

from pkgutil import resolve_name

from contourflow.algorithms.segmentation.base import Segmenter
from contourflow.settings import Settings

_ALGORITHMS = "contourflow.algorithms"
# By name, so that a run imports only the method that it uses.
_CLASSES = {
    "fused": f"{_ALGORITHMS}.segmentation.fusion:FusedSegmenter",
    "deep": "contourflow.tracking.keyframes.segmenter:KeyframeSegmenter",
    "mixture": f"{_ALGORITHMS}.papers.hu2013.segmenter:MixtureSegmenter",
    "patch": f"{_ALGORITHMS}.papers.damlsm.segmenter:PatchSegmenter",
    "independent": f"{_ALGORITHMS}.papers.baselines.yilmaz:IndependentSegmenter",
    "length-prior": f"{_ALGORITHMS}.papers.baselines.yilmaz:LengthPriorSegmenter",
    "mumford-shah": f"{_ALGORITHMS}.papers.baselines.mumford_shah:MumfordShahSegmenter",
}


def make_segmenter(settings: Settings) -> Segmenter:
    return resolve_name(_CLASSES[settings.levelset.force])()
