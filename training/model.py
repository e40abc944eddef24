"""The small U-net that fuses cues, and its export to ONNX."""

import warnings
from pathlib import Path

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
    """Cues -> log-odds per cell, and the logit of their expected overlap with the truth.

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
        self.judge = nn.Sequential(nn.Linear(48 + 32 + 16 + 2, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, cues: Tensor) -> tuple[Tensor, Tensor]:
        full = relu(self.mix(cues))
        half = relu(self.down2(full))
        quarter = relu(self.down4(half))
        quarter = relu(quarter + self.at4(quarter))
        eighth = relu(self.at8(relu(self.down8(quarter))))
        # What holds for the whole window, such as which cues are reliable on this frame.
        # Subtracted, since OpenCV takes any sum with a convolution for a residual, of one shape.
        eighth = relu(eighth - self.overall(eighth.mean((2, 3), keepdim=True)))
        eighth = relu(eighth + self.wide8(eighth))
        quarter = relu(self.up4(relu(quarter + _doubled(self.from8(eighth)))))
        half = relu(self.up2(relu(self.at2(half) + _doubled(self.from4(quarter)))))
        logits = self.out(self.blend(relu(self.fine(full) + _doubled(self.from2(half)))))

        inside = torch.sigmoid(avg_pool2d(logits.detach(), 4))
        area = inside.mean((2, 3)) + 1e-3
        summary = [
            eighth.mean((2, 3)),
            (quarter * inside).mean((2, 3)) / area,
            (avg_pool2d(full, 4) * inside).mean((2, 3)) / area,
            (inside * inside).mean((2, 3)) / area * 8 - 6,
            torch.log(area) + 2,
        ]
        return logits, self.judge(torch.cat(summary, 1))


def export(net: FusionNet, path: Path) -> None:
    sides = {2: "rows", 3: "columns"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            net,
            (torch.zeros(1, net.mix.in_channels, 64, 64),),
            path,
            input_names=["cues"],
            output_names=["log_odds", "quality"],
            dynamic_axes={"cues": sides, "log_odds": sides},
            opset_version=17,
            dynamo=False,
        )
