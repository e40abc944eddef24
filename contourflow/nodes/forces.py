"""Which method each value of `levelset.force` names."""

from functools import partial
from pkgutil import resolve_name

from contourflow.algorithms.deep.segmenter import DeepSegmenter
from contourflow.algorithms.segmenter import Segmenter
from contourflow.nodes.backbone import backbone_path
from contourflow.settings import Settings

_ALGORITHMS = "contourflow.algorithms"
# By name, so that a run imports only the method that it uses.
_CLASSES = {
    "fused": f"{_ALGORITHMS}.fused.segmenter:FusedSegmenter",
    "mixture": f"{_ALGORITHMS}.papers.mixture:MixtureSegmenter",
    "patch": f"{_ALGORITHMS}.papers.patch:PatchSegmenter",
    "independent": f"{_ALGORITHMS}.baselines.independent:IndependentSegmenter",
    "length-prior": f"{_ALGORITHMS}.baselines.independent:LengthPriorSegmenter",
    "mumford-shah": f"{_ALGORITHMS}.baselines.mumford_shah:MumfordShahSegmenter",
}


def make_segmenter(settings: Settings) -> Segmenter:
    if settings.levelset.force == "deep":
        return DeepSegmenter(partial(backbone_path, settings.levelset.backbone))
    return resolve_name(_CLASSES[settings.levelset.force])()
