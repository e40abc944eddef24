"""Gradient steps on a replay buffer, on a GPU if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from contourflow.algorithms.arrays import Array
from training.dataset import FULL_COVERAGE, STEPS_PER_UNIT, RingIndex
from training.model import FusionNet


@dataclass(frozen=True, slots=True, kw_only=True)
class OptimiserParams:
    batch: int = 64
    buffer_gb: float = 40.0
    side_cells: int = 144  # On a GPU, windows are padded or cropped to this square.
    rate: float = 0.006
    weight_decay: float = 0.03
    quality_weight: float = 0.15
    # Channels that are zeroed together now and then, so that the net leans on no single cue.
    dropout_groups: Sequence[Sequence[int]] = ()
    dropout: float = 0.03


def _orthogonalised(gradient: Tensor) -> Tensor:
    """Muon's Newton–Schulz step (Jordan et al., 2024). PyTorch's Muon takes no convolutions."""
    matrix = gradient.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix.reshape(gradient.shape)


def _is_matrix(weights: Tensor) -> bool:
    return weights.ndim == 4 and min(weights.shape[:2]) > 1


class Optimiser:
    """Muon for the convolutions and AdamW for the rest.

    A step reads and writes only tensors that stay in place, so a GPU replays it as one CUDA graph:
    launching the kernels of so small a net would take longer than running them.
    """

    def __init__(self, net: FusionNet, params: OptimiserParams, seed: int) -> None:
        self._gpu = torch.cuda.is_available()
        self._bfloat16 = self._gpu or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        self._device = device = torch.device("cuda" if self._gpu else "cpu")
        self._net = net.to(device, memory_format=torch.channels_last)
        self._params, self._rng = params, np.random.default_rng(seed)
        cues = net.mix.in_channels
        capacity = int(params.buffer_gb * 1e9 / (cues + 1))
        self._cells = torch.empty((capacity, cues + 1), dtype=torch.int8, device=device)
        self.index = RingIndex(capacity)
        self._drawn = torch.zeros((params.batch, 4), dtype=torch.int64, device=device)
        groups = [np.isin(range(cues), group) for group in params.dropout_groups]
        self._groups = torch.tensor(np.reshape(groups, (-1, cues)), device=device).float()
        self._rate, self._adam_rate = torch.zeros((), device=device), torch.zeros((), device=device)
        self._momenta = {p: torch.zeros_like(p) for p in net.parameters() if _is_matrix(p)}
        others = [p for p in net.parameters() if not _is_matrix(p)]
        self._adam = torch.optim.AdamW(
            others, self._adam_rate, foreach=self._gpu, capturable=self._gpu
        )
        self._shape = (params.side_cells, params.side_cells)
        self._graph: torch.cuda.CUDAGraph | None = None
        # Running means of the loss, the quality's loss and the overlap.
        self.figures = torch.zeros(3, device=device)

    def add(self, cells: Array, index: Array) -> None:
        first = self.index.place(len(cells), index)
        self._cells[first : first + len(cells)] = torch.from_numpy(cells)

    def step(self, rate_fraction: float) -> None:
        rows = self.index.rows
        if not self._gpu:
            # Without a graph the shape may change, and samples of one shape need no padding.
            self._shape = tuple(self._rng.choice(rows)[1:3].tolist())
            rows = rows[(rows[:, 1:3] == self._shape).all(axis=1)]
        self._drawn.copy_(torch.from_numpy(self._rng.choice(rows, len(self._drawn))))
        self._rate.fill_(self._params.rate * rate_fraction)
        self._adam_rate.fill_(self._params.rate * rate_fraction / 4)
        if self._gpu:
            self._graph = self._graph or self._capture()
            self._graph.replay()
        else:
            self._step()

    def _capture(self) -> torch.cuda.CUDAGraph:
        torch.backends.cudnn.benchmark = True
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            self._step()
        return graph

    def _batch(self) -> tuple[Tensor, Tensor]:
        """The drawn samples' planes, half of them mirrored, and which cells are not padding."""
        (height, width), device = self._shape, self._device
        first, rows, columns = self._drawn.T[:3, :, None, None]
        y = torch.arange(height, device=device)[:, None] + (rows - height).clamp(min=0) // 2
        x = torch.arange(width, device=device) + (columns - width).clamp(min=0) // 2
        valid = (y < rows) & (x < columns)
        x = torch.where(torch.rand(first.shape, device=device) < 0.5, columns - 1 - x, x)
        return self._cells[first + (y * columns + x) * valid], valid

    def _losses(self) -> tuple[Tensor, Tensor, Tensor]:
        planes, valid = self._batch()
        dropped = (
            torch.rand((len(planes), len(self._groups)), device=self._device) < self._params.dropout
        )
        gains = (1 - dropped.float() @ self._groups).clamp(min=0) / STEPS_PER_UNIT
        gains = gains.to(torch.bfloat16 if self._bfloat16 else torch.float32)
        cues = (planes[..., :-1] * gains[:, None, None]).permute(0, 3, 1, 2)
        counted = valid & (planes[..., -1] >= 0)
        truth = planes[..., -1] * counted / FULL_COVERAGE
        with torch.autocast(self._device.type, torch.bfloat16, self._bfloat16, cache_enabled=False):
            logits, quality = self._net(cues, valid[:, None].float())
        logits = logits[:, 0].float()

        def overlap(found: Tensor, beyond: Tensor | float) -> Tensor:
            common = (found * truth).sum((1, 2))
            return common / ((found * counted + truth).sum((1, 2)) - common + beyond + 1)

        entropy = (cross_entropy(logits, truth, reduction="none") * counted).sum() / valid.sum()
        loss = 2 * entropy + 0.5 * (1 - overlap(torch.sigmoid(logits), 0.0)).mean()
        reached = overlap((logits > 0).float(), self._drawn[:, 3])
        return loss, cross_entropy(quality[:, 0].float(), reached), reached.mean()

    def _step(self) -> None:
        self._net.zero_grad()
        loss, quality_loss, reached = self._losses()
        (loss + self._params.quality_weight * quality_loss).backward()
        torch.nn.utils.clip_grad_norm_(self._net.parameters(), 1.5, foreach=True)
        self._adam.step()
        with torch.no_grad():
            decay = 1 - self._params.weight_decay * self._rate
            for weights, momentum in self._momenta.items():
                momentum.lerp_(weights.grad, 0.07)
                update = _orthogonalised(weights.grad.lerp(momentum, 0.93))
                weights.mul_(decay).addcmul_(update, self._rate, value=-1)
            self.figures.lerp_(torch.stack([loss, quality_loss, reached]), 0.01)
