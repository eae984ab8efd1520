"""The PyTorch and CuPy sides of the device benchmarks, and the worker that times them for src/peers.rs."""

import json
import math
import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torch_gpt2

try:
    import cupy
except ImportError:
    cupy = None

Function = Callable[..., Any]


def adam(g: Any, w: Any, m: Any, v: Any) -> Any:
    m *= 0.9
    m += 0.1 * g
    v *= 0.999
    v += 0.001 * g * g
    w -= 1e-3 * m / (v**0.5 + 1e-8)
    return w


def gelu(x: torch.Tensor) -> torch.Tensor:
    return F.gelu(x, approximate="tanh")


def stencil(u: Any) -> Any:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def everywhere(function: Function) -> dict[str, Function]:
    return {"PyTorch": function, "torch.compile": function, "CuPy": function}


def pytorch(function: Function) -> dict[str, Function]:
    return {"PyTorch": function, "torch.compile": function}


# A formula that broadcasts three axes fits in memory only when it is compiled.
WORKLOADS: dict[str, dict[str, Function]] = {
    "copy": {"PyTorch": torch.clone},
    "adam": everywhere(adam),
    "gelu": pytorch(gelu),
    "stencil": everywhere(stencil),
    "add-transposed": everywhere(lambda a: a + a.T),
    "sum-axis0": everywhere(lambda a: a.sum(0)),
    "sum-axis1": everywhere(lambda a: a.sum(1)),
    "softmax": pytorch(lambda x: x.softmax(1)),
    "layer-norm": pytorch(lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias, 1e-5)),
    "matmul-f32": {"PyTorch": torch.matmul},
    "matmul-bf16": {"PyTorch": torch.matmul},
    "min-plus": {"torch.compile": lambda a, b: (a[:, :, None] + b).amin(1)},
    "l1": {"PyTorch": lambda a, b: torch.cdist(a, b, p=1), "torch.compile": lambda a, b: (a[:, None] - b).abs().sum(2)},
    "matmul-i32": {"torch.compile": lambda a, b: (a[:, :, None] * b).sum(1, dtype=torch.int32), "CuPy": lambda a, b: a @ b},
    "small-ufunc": {"PyTorch": gelu},
}


class Worker:
    def start(self, card: int | None) -> str:
        self.card = card
        if card is None:
            return "the CPU"
        torch.cuda.set_device(card)
        if cupy:
            cupy.cuda.Device(card).use()
        return torch.cuda.get_device_name(card)

    def wait(self) -> None:
        if self.card is not None:
            torch.cuda.synchronize()

    def load(self, workload: str, inputs: list[str], result: str) -> None:
        """Makes each peer ready, and stops unless its result is ours."""
        self.peers: list[tuple[str, Function, list[Any]]] = []
        ours, is_half = np.load(result), workload.endswith("bf16")
        if workload == "gpt2-decode":
            return self.load_gpt2(inputs, ours)
        for name, function in WORKLOADS[workload].items():
            arguments: list[Any] = [np.load(path) for path in inputs]
            if name != "CuPy":
                arguments = [torch.from_numpy(own).to("cpu" if self.card is None else "cuda") for own in arguments]
                arguments = [own.bfloat16() if is_half else own for own in arguments]
            elif cupy and self.card is not None:
                arguments = [cupy.asarray(own) for own in arguments]
            else:
                continue
            function = torch.compile(function, dynamic=False) if name == "torch.compile" else function
            try:
                theirs = function(*arguments)
            except RuntimeError as error:
                print(f"skipping {name} in {workload}: {error}", file=sys.stderr)
                continue
            theirs = theirs.get() if name == "CuPy" else (theirs.float() if is_half else theirs).cpu().numpy()
            tolerance = 0 if ours.dtype.kind == "i" else 2e-2 if is_half else 1e-4
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance * float(abs(theirs).mean()), err_msg=workload)
            self.peers.append((name, function, arguments))

    def load_gpt2(self, inputs: list[str], ours: Any) -> None:
        (heads, steps), tokens = np.load(inputs[1]).tolist(), np.load(inputs[2])
        with torch.device("cpu" if self.card is None else "cuda"):
            arguments = list(torch_gpt2.before_decode(inputs[0], heads, torch.tensor(tokens), steps))
        np.testing.assert_array_equal(ours, torch_gpt2.decode(*arguments).cpu().numpy())
        self.peers.append(("PyTorch", torch_gpt2.decode, arguments))

    def time(self, function: Function, arguments: list[Any], count: int) -> float:
        self.wait()
        start = perf_counter()
        for _ in range(count):
            function(*arguments)
        self.wait()
        return (perf_counter() - start) / count

    def sample(self, seconds: float) -> list[tuple[str, float]]:
        """One call's time for each peer, from a batch that lasts about this long."""
        return [
            (name, self.time(function, arguments, math.ceil(seconds / self.time(function, arguments, 2))))
            for name, function, arguments in self.peers
        ]


def serve() -> None:
    # Whatever a library prints goes to standard error, and not among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    serve()
