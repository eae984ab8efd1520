"""The training steps of src/workloads/steps, as a user of PyTorch would write them."""

from functools import partial
from math import prod
from typing import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Step = list[Callable[[], Tensor]]


def parameters(numbers: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    """Takes each from the next of the numbers, in turn."""
    parts = numbers[: sum(map(prod, shapes))].split([prod(shape) for shape in shapes])
    return [part.view(shape).clone() for part, shape in zip(parts, shapes)]


def trained(params: list[Tensor], loss: Callable[[], Tensor]) -> Step:
    """A step of Adam. It gives the first parameter, whose gradient has passed through all the others."""
    optimiser = torch.optim.Adam([param.requires_grad_() for param in params], lr=1e-3, fused=True)

    def step() -> Tensor:
        with torch.enable_grad():
            loss().backward()
        optimiser.step()
        optimiser.zero_grad()
        return params[0].detach()

    return [step]


def transformer(numbers: Tensor, tokens: Tensor, targets: Tensor) -> Step:
    (batch, length), width, heads, layers, vocabulary = tokens.shape, 256, 4, 4, 2048
    square, inner = (width, width), 4 * width
    layer = [(width,), square, square, square, square, (width,), (inner, width), (inner,), (width, inner)]
    params = parameters(numbers, [(vocabulary, width), (length, width), *layer * layers, (width,), (vocabulary, width)])

    def norm(x: Tensor, gain: Tensor) -> Tensor:
        return F.layer_norm(x, gain.shape, 1 + gain)

    def loss() -> Tensor:
        x = F.embedding(tokens, params[0]) + params[1]
        for n in range(layers):
            first, wq, wk, wv, wo, second, up, bias, down = params[2 + n * len(layer) :][: len(layer)]
            y = norm(x, first)
            q, k, v = (F.linear(y, w).view(batch, length, heads, -1).transpose(1, 2) for w in (wq, wk, wv))
            x = x + F.linear(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2), wo)
            x = x + F.linear(F.gelu(F.linear(norm(x, second), up, bias), approximate="tanh"), down)
        return F.cross_entropy(F.linear(norm(x, params[-2]), params[-1]).flatten(0, 1), targets.flatten())

    return trained(params, loss)


def depthwise(channels_last: bool, numbers: Tensor, images: Tensor, labels: Tensor) -> Step:
    width, blocks, classes = 64, 4, 10
    inner = 2 * width
    block = [(3, 3, width), (width,), (inner, width), (inner,), (width, inner)]
    params = parameters(numbers, [(width, 2, 2, 3), *block * blocks, (classes, width)])
    order = torch.channels_last if channels_last else torch.contiguous_format
    images = images.permute(0, 3, 1, 2).contiguous(memory_format=order)

    def loss() -> Tensor:
        x = F.conv2d(images, params[0].permute(0, 3, 1, 2).contiguous(memory_format=order), stride=2)
        for n in range(blocks):
            taps, shift, up, bias, down = params[1 + n * len(block) :][: len(block)]
            y = F.conv2d(x, taps.permute(2, 0, 1)[:, None], shift, padding=1, groups=width).relu()
            x = x + F.conv2d(F.conv2d(y, up[:, :, None, None], bias).relu(), down[:, :, None, None])
        return F.cross_entropy(F.linear(x.mean((2, 3)), params[-1]), labels)

    return trained(params, loss)


def lstm(numbers: Tensor, tokens: Tensor, targets: Tensor) -> Step:
    width, vocabulary = 256, 96
    shapes = [(vocabulary, width), (4 * width, width), (4 * width, width), (4 * width,), (vocabulary, width)]
    table, u, w, bias, out = parameters(numbers, shapes)
    layer = torch.nn.LSTM(width, width)
    for param, value in zip(layer.parameters(), [u, w, bias, 0 * bias]):
        param.copy_(value)
    layer.bias_hh_l0.requires_grad_(False)

    def loss() -> Tensor:
        return F.cross_entropy(F.linear(layer(F.embedding(tokens, table))[0], out).flatten(0, 1), targets.flatten())

    return trained([table, *list(layer.parameters())[:3], out], loss)


STEPS: dict[str, dict[str, Callable[..., Step]]] = {
    "transformer": {"PyTorch": transformer},
    "depthwise": {"PyTorch": partial(depthwise, False), "PyTorch, channels last": partial(depthwise, True)},
    "lstm": {"PyTorch": lstm},
}
