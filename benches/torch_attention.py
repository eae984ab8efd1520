"""The kinds of attention of src/workloads/attention.rs, in each way that a user of PyTorch might run them."""

from typing import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
# Makes the function for a number of tokens. What it builds first, such as a mask, is not timed.
Maker = Callable[[int], Attention]

WINDOW = 256
CAP = 30.0
# The queries of a block, where the fused kernel cannot skip a mask or cannot take the score.
BLOCK = 256


def distances(tokens: int) -> Tensor:
    at = torch.arange(tokens)
    return at[:, None] - at


def causal(_: int) -> Attention:
    return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)


def with_mask(mask: Tensor) -> Attention:
    return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def additive(allowed: Tensor) -> Tensor:
    return torch.zeros(allowed.shape).masked_fill(~allowed, -torch.inf)


def window(tokens: int) -> Tensor:
    return additive((distances(tokens) >= 0) & (distances(tokens) < WINDOW))


def slopes(tokens: int) -> Tensor:
    slope = 0.25 ** torch.arange(1, 5.0)
    return (additive(distances(tokens) >= 0) - slope[:, None, None] * distances(tokens))[None]


def in_blocks(mask: Tensor, reach: int, attend: Callable[..., Tensor]) -> Attention:
    """Each block of queries meets only the keys that it can see."""

    def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        blocks = []
        for n, own in enumerate(q.split(BLOCK, 2)):
            rows, seen = slice(n * BLOCK, (n + 1) * BLOCK), slice(max(n * BLOCK - reach, 0), (n + 1) * BLOCK)
            blocks.append(attend(own, k[:, :, seen], v[:, :, seen], mask[..., rows, seen]))
        return torch.cat(blocks, 2)

    return attention


def capped(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    scores = (q * (q.shape[3] ** -0.5 / CAP)) @ k.mT
    return torch.add(mask, scores.tanh(), alpha=CAP).softmax(3) @ v


SPELLINGS: dict[str, dict[str, Maker]] = {
    "causal": {"fused": causal},
    "masked": {"fused": lambda n: with_mask(additive(distances(n) >= 0))},
    "windowed": {
        "fused": lambda n: with_mask(window(n)),
        "fused in blocks": lambda n: in_blocks(window(n), WINDOW, F.scaled_dot_product_attention),
    },
    "biased": {
        "fused": lambda n: with_mask(slopes(n)),
        "fused in blocks": lambda n: in_blocks(slopes(n), n, F.scaled_dot_product_attention),
    },
    "capped": {"in blocks": lambda n: in_blocks(additive(distances(n) >= 0), n, capped)},
}


def forward(make: Maker, *operands: Tensor) -> list[Callable[[], Tensor]]:
    attention = make(operands[0].shape[1])
    return [lambda: attention(*(own[None] for own in operands))[0]]


def both_passes(make: Maker, gradient: Tensor, *operands: Tensor) -> list[Callable[[], Tensor]]:
    """Finds the gradient of every operand, and gives that of the keys."""
    [run], leaves = forward(make, *operands), [own.requires_grad_() for own in operands]

    def step() -> Tensor:
        with torch.enable_grad():
            return torch.autograd.grad(run(), leaves, gradient)[1]

    return [step]
