"""The small U-net that fuses cues, and its ONNX files."""

import copy
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, relu


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1, gap: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2 * gap, gap)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    nn.init.zeros_(layer.bias)
    return layer


def _doubled(maps: Tensor) -> Tensor:
    return interpolate(maps, scale_factor=2.0, mode="nearest")


class FusionNet(nn.Module):
    """Cues -> logits per cell, and the logit of their expected overlap with the ground truth.

    Sides are multiples of 8, and so are channel counts, which is what AVX2 kernels want.
    """

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.mix = _convolution(cues, 16, 1)
        self.down2, self.at2 = _convolution(16, 24, 2, 2), _convolution(24, 16, 1)
        self.down4, self.at4 = _convolution(24, 32, 2, 2), _convolution(32, 32, 3)
        self.down8, self.at8 = _convolution(32, 48, 2, 2), _convolution(48, 48, 3)
        self.overall, self.wide8 = _convolution(48, 48, 1), _convolution(48, 48, 3, gap=2)
        self.from8, self.up4 = _convolution(48, 32, 1), _convolution(32, 32, 3)
        self.from4, self.up2 = _convolution(32, 16, 1), _convolution(16, 16, 3)
        self.fine, self.from2 = _convolution(16, 8, 1), _convolution(16, 8, 1)
        self.blend, self.out = nn.Conv2d(8, 8, 3, padding=1, groups=8), _convolution(8, 1, 1)
        self.quality = nn.Sequential(nn.Linear(48 + 32 + 16 + 2, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, cues: Tensor, valid: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`valid` marks the cells of windows that were padded to one shape, to form a batch."""

        def masked(maps: Tensor, stride: int) -> Tensor:
            return maps if valid is None else maps * valid[..., ::stride, ::stride].to(maps.dtype)

        def mean(maps: Tensor, stride: int) -> Tensor:
            means = masked(maps, stride).mean((2, 3), keepdim=True)
            return means if valid is None else means / valid.mean((2, 3), keepdim=True)

        full = relu(self.mix(cues))
        half = relu(self.down2(full))
        quarter = masked(relu(self.down4(half)), 4)
        quarter = relu(quarter + self.at4(quarter))
        eighth = relu(self.at8(masked(relu(self.down8(quarter)), 8)))
        # What holds for the whole window, such as which cues are reliable on this frame.
        # Subtracted, since OpenCV takes any sum with a convolution for a residual, of one shape.
        eighth = masked(relu(eighth - self.overall(mean(eighth, 8))), 8)
        eighth = relu(eighth + self.wide8(eighth))
        quarter = relu(self.up4(masked(relu(quarter + _doubled(self.from8(eighth))), 4)))
        half = relu(self.up2(masked(relu(self.at2(half) + _doubled(self.from4(quarter))), 2)))
        logits = self.out(self.blend(masked(relu(self.fine(full) + _doubled(self.from2(half))), 1)))

        inside = torch.sigmoid(avg_pool2d(logits.detach(), 4)).float()
        area = mean(inside, 4) + 1e-3
        summary = [
            mean(eighth, 8).float(),
            mean(quarter * inside, 4) / area,
            mean(avg_pool2d(full, 4) * inside, 4) / area,
            mean(inside * inside, 4) / area * 8 - 6,
            torch.log(area) + 2,
        ]
        return logits, self.quality(torch.cat(summary, 1).flatten(1))


def load_weights(net: FusionNet, path: Path) -> None:
    """From a file that `export` wrote."""
    stored = onnx.load(path).graph.initializer
    net.load_state_dict({w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in stored})


def export(net: FusionNet, path: Path) -> None:
    """Replaces the file in one step, since workers may be reading it."""
    sides, partial = {2: "rows", 3: "columns"}, path.with_suffix(".partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            copy.deepcopy(net).cpu(),
            (torch.zeros(1, net.mix.in_channels, 64, 64),),
            partial,
            input_names=["cues"],
            output_names=["logits", "quality"],
            dynamic_axes={"cues": sides, "logits": sides},
            opset_version=17,
            dynamo=False,
        )
    partial.replace(path)
