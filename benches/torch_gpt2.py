"""GPT-2 in PyTorch's fused operations, with a cache that is written in place, and logits for the last position only."""

import json

import numpy as np
import torch
import torch.nn.functional as F


def read_weights(path):
    """Reads the `f32` tensors of a safetensors file, so that the benchmarks need no third package."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.fromfile(file, np.uint8)
    return {
        name.removeprefix("transformer."): torch.tensor(data[slice(*at["data_offsets"])].view("f4")).view(at["shape"])
        for name, at in header.items()
        if at.get("dtype") == "F32"
    }


class Gpt2:
    def __init__(self, path, heads):
        self.weights, self.heads = read_weights(path), heads
        context, width = self.weights["wpe.weight"].shape
        layers = sum(name.endswith("ln_1.bias") for name in self.weights)
        self.cache = [torch.zeros(2, 1, heads, context, width // heads) for _ in range(layers)]

    def norm(self, name, x):
        return F.layer_norm(x, x.shape[1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def linear(self, name, x):
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def read(self, tokens, start=0):
        """The logits after a whole prompt, or after one more token at position `start`."""
        end = start + len(tokens)
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][start:end]
        for block, cache in enumerate(self.cache):
            qkv = self.linear(f"h.{block}.attn.c_attn", self.norm(f"h.{block}.ln_1", x))
            qkv = qkv.view(1, len(tokens), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            cache[..., start:end, :] = qkv[1:]
            mixed = F.scaled_dot_product_attention(qkv[0], *cache[..., :end, :], is_causal=start == 0)
            x += self.linear(f"h.{block}.attn.c_proj", mixed.transpose(1, 2).reshape(x.shape))
            hidden = F.gelu(self.linear(f"h.{block}.mlp.c_fc", self.norm(f"h.{block}.ln_2", x)), approximate="tanh")
            x += self.linear(f"h.{block}.mlp.c_proj", hidden)
        return F.linear(self.norm("ln_f", x[-1:]), self.weights["wte.weight"])[0]


def before_prompt(path, heads, tokens):
    return Gpt2(path, heads), tokens


def before_decode(path, heads, tokens, steps):
    model = Gpt2(path, heads)
    model.read(tokens[:-1])
    return model, tokens[-1:], len(tokens) - 1, steps


def decode(model, token, start, steps):
    tokens = []
    for position in range(start, start + steps):
        token = model.read(token, position).argmax(0, keepdim=True)
        tokens.append(token)
    return torch.cat(tokens)
