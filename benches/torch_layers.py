"""The layers of src/workloads/layers.rs, as a user of PyTorch would write them."""

from typing import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def channels_last(operand: Tensor) -> Tensor:
    return operand.contiguous(memory_format=torch.channels_last) if operand.dim() == 4 else operand


def depthwise_last(x: Tensor, k: Tensor) -> Tensor:
    y = F.conv2d(x.permute(0, 3, 1, 2), k.permute(2, 0, 1)[:, None], padding=3, groups=x.shape[3])
    return y.permute(0, 2, 3, 1)


def rotary(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    turned = torch.stack([-x[:, :, 1], x[:, :, 0]], 2)
    return x * cosine[:, None, None] + turned * sine[:, None, None]


def relative_positions(q: Tensor, table: Tensor) -> Tensor:
    at = torch.arange(q.shape[1])
    return (q @ table.T).gather(2, (at - at[:, None] + len(at) - 1).expand(len(q), -1, -1))


def experts(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    order = expert.argsort()
    groups = x[order].split(expert.bincount(minlength=len(w)).tolist())
    return torch.cat([group @ own.T for group, own in zip(groups, w.unbind())])[order.argsort()]


# These take images, and are also timed with their channels last.
IMAGE_LAYERS: dict[str, Callable[..., Tensor]] = {
    "conv-bias-relu": lambda x, k, b: F.conv2d(x, k, b, padding=1).relu(),
    "conv-strided": lambda x, k: F.conv2d(x, k, stride=2, padding=1),
    "conv-dilated": lambda x, k: F.conv2d(x, k, padding=2, dilation=2),
    "conv-pointwise": lambda x, k: F.conv2d(x, k[:, :, None, None]),
    "conv-depthwise": lambda x, k: F.conv2d(x, k[:, None], padding=1, groups=len(k)),
    "conv-grouped": lambda x, k: F.conv2d(x, k, padding=1, groups=4),
    "conv-transposed": lambda x, k: F.conv_transpose2d(x, k, stride=2),
    "max-pool": lambda x: F.max_pool2d(x, 2),
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
}

OTHER_LAYERS: dict[str, Callable[..., Tensor]] = {
    "conv-depthwise-7-last": depthwise_last,
    "layer-norm": lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    "group-norm": lambda x, gain: F.group_norm(x.flatten(1, 2), x.shape[1], gain.flatten()).view(x.shape),
    "rotary": rotary,
    "relative-positions": relative_positions,
    "experts": experts,
    "embedding": lambda table, ids: F.embedding(ids, table),
    "graph": lambda x, weight, source, target: x.index_add(0, target, weight[:, None] * x.index_select(0, source)),
}
