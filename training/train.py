"""Trains a fusion net on samples."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from training.dataset import STEPS_PER_UNIT, Batches, Sample
from training.model import FusionNet

BATCH = 4
REPORT_EVERY = 1000
QUALITY_WEIGHT = 0.15


def _orthogonalised(gradient: Tensor) -> Tensor:
    """Muon's Newton–Schulz step (Jordan et al., 2024). PyTorch's uses bfloat16, slow on CPUs."""
    matrix = gradient.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.reshape(gradient.shape)


def _is_matrix(weights: Tensor) -> bool:
    return weights.ndim == 4 and min(weights.shape[:2]) > 1


def _losses(
    net: FusionNet, planes: np.ndarray, unseen: np.ndarray
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss of the log-odds, that of the quality, and the overlap reached."""
    stored = torch.from_numpy(planes)
    cues = stored[..., :-1].float().mul_(1 / STEPS_PER_UNIT).permute(0, 3, 1, 2)
    in_frame, truth = stored[..., -1] >= 0, stored[..., -1].clamp(min=0) / 127
    logits, quality = net(cues)
    logits = logits[:, 0]

    def overlap(found: Tensor, beyond: Tensor | float) -> Tensor:
        common = (found * truth).sum((1, 2))
        return common / ((found * in_frame + truth).sum((1, 2)) - common + beyond + 1)

    entropy = (cross_entropy(logits, truth, reduction="none") * in_frame).mean()
    soft = overlap(torch.sigmoid(logits), 0.0)
    reached = overlap((logits > 0).float(), torch.from_numpy(unseen))
    return 2 * entropy + 0.5 * (1 - soft).mean(), cross_entropy(quality[:, 0], reached), reached


def train(net: FusionNet, samples: list[Sample], steps: int, rate: float, seed: int) -> None:
    """Muon for the convolutions and AdamW for the rest, with a rate that falls to zero."""
    batches = Batches(samples, BATCH, np.random.default_rng(seed))
    # The momenta of dead units decay into denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    net.to(memory_format=torch.channels_last)
    kernels = [p for p in net.parameters() if _is_matrix(p)]
    others = [p for p in net.parameters() if not _is_matrix(p)]
    momenta = [torch.zeros_like(p) for p in kernels]
    adam = torch.optim.AdamW(others, weight_decay=0.01, fused=True)
    recent = []
    for step in range(steps):
        step_rate = rate * min((step + 1) / 50, 1, 1.4 * (1 - step / steps))
        adam.param_groups[0]["lr"] = step_rate / 3
        loss, quality_loss, reached = _losses(net, *batches.draw())
        net.zero_grad()
        (loss + QUALITY_WEIGHT * quality_loss).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.5, foreach=True)
        adam.step()
        with torch.no_grad():
            for weights, momentum in zip(kernels, momenta, strict=True):
                momentum.lerp_(weights.grad, 0.07)
                update = _orthogonalised(weights.grad.lerp(momentum, 0.93))
                weights.mul_(1 - 0.02 * step_rate).sub_(update, alpha=step_rate)
        recent.append((loss.item(), quality_loss.item(), reached.mean().item()))
        if len(recent) == REPORT_EVERY or step == steps - 1:
            print(
                "step {}: loss {:.3f}, quality loss {:.3f}, overlap {:.3f}".format(
                    step + 1, *np.mean(recent, 0)
                ),
                flush=True,
            )
            recent.clear()
    torch.set_flush_denormal(False)
