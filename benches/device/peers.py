"""The PyTorch and CuPy sides of the device benchmarks, and the worker that times them for src/peers.rs."""

import json
import math
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torch_gpt2

try:
    import cupy
except Exception:  # A CuPy that does not suit the machine raises more than ImportError.
    cupy = None

Function = Callable[..., Any]

CHECKED_STEP = 6

# Both sides multiply `f32` in full, and cuDNN may try its kernels.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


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


def convolution(x: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    return F.conv2d(x.permute(0, 3, 1, 2), k.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)


def state_space(*operands: torch.Tensor) -> torch.Tensor:
    a, x, dt, into, out_of = leaves = [operand.requires_grad_() for operand in operands]
    h, ys = 0, []
    for x_now, dt_now, into_now, out_now in zip(x.unbind(), dt.unbind(), into.unbind(), out_of.unbind()):
        h = (dt_now[..., None] * a).exp() * h + (dt_now * x_now)[..., None] * into_now[:, None]
        ys.append(h @ out_now[..., None])
    return torch.autograd.grad(torch.stack(ys).square().sum(), leaves)[0]


def everywhere(function: Function) -> dict[str, Function]:
    return {"PyTorch": function, "torch.compile": function, "CuPy": function}


def pytorch(function: Function) -> dict[str, Function]:
    return {"PyTorch": function, "torch.compile": function}


# A formula that broadcasts three axes fits in memory only when it is compiled.
WORKLOADS: dict[str, dict[str, Function]] = {
    "copy": {"PyTorch": torch.clone},
    "adam": everywhere(adam),
    "gelu": pytorch(gelu),
    "bias": pytorch(lambda x: x + x[0]),
    "stencil": everywhere(stencil),
    "add-transposed": everywhere(lambda a: a + a.T),
    "sum-axis0": everywhere(lambda a: a.sum(0)),
    "sum-axis1": everywhere(lambda a: a.sum(1)),
    "softmax": pytorch(lambda x: x.softmax(1)),
    "layer-norm": pytorch(lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias, 1e-5)),
    "matmul": {"PyTorch": torch.matmul},
    "heads": {"PyTorch": lambda q, k: torch.einsum("bthd,buhd->bhtu", q, k)},
    "convolution": {"PyTorch": convolution},
    "attention": {"PyTorch": partial(F.scaled_dot_product_attention, is_causal=True)},
    "state-space": {"PyTorch": state_space},
    "min-plus": {"torch.compile": lambda a, b: (a[:, :, None] + b).amin(1)},
    "l1": {"PyTorch": lambda a, b: torch.cdist(a, b, p=1), "torch.compile": lambda a, b: (a[:, None] - b).abs().sum(2)},
    "matmul-i32": {"torch.compile": lambda a, b: (a[:, :, None] * b).sum(1, dtype=torch.int32), "CuPy": lambda a, b: a @ b},
    "small-ufunc": {"PyTorch": gelu},
}


def difference(ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> str | None:
    """How two results differ, if they do by more than the tolerance. No NaN or infinity passes."""
    if ours.shape != theirs.shape:
        return f"our shape is {list(ours.shape)} and not {list(theirs.shape)}"
    ours, theirs = ours.double(), theirs.double()
    error = (ours - theirs).abs()
    wrong = ~(error.isfinite() & (error <= tolerance * (theirs.abs() + theirs.abs().mean())))
    if not wrong.any():
        return None
    worst = tuple(int(i) for i in np.unravel_index(int(error.where(wrong, 0).argmax()), ours.shape))
    count = f"{int(wrong.sum())} of {ours.numel()} elements"
    return f"in {count}; at {list(worst)} we have {float(ours[worst]):.9g} and not {float(theirs[worst]):.9g}"


# What to time, its arguments, and the result that ours is compared with.
Ready = tuple[Function, list[Any], torch.Tensor]


class Worker:
    def start(self, card: int | None) -> str:
        """Says what the peers are. Without a card they run on the CPU, where they still check our results."""
        self.on_card = card is not None and torch.cuda.is_available()
        self.device = "cuda" if self.on_card else "cpu"
        if not self.on_card:
            return f"PyTorch {torch.__version__} on the CPU"
        torch.cuda.set_device(card)
        others = f"CuPy {cupy.__version__}" if cupy else "no CuPy"
        return f"PyTorch {torch.__version__} and {others}, on {torch.cuda.get_device_name(card)}"

    def wait(self) -> None:
        if self.on_card:
            torch.cuda.synchronize()

    def load(self, workload: str, inputs: list[str], result: str) -> list[str]:
        """Makes each peer ready, and says which failed, or gave another result than ours."""
        self.peers: list[tuple[str, Function, list[Any]]] = []
        ours, is_half = torch.from_numpy(np.load(result)).to(self.device), workload.endswith("bf16")
        tolerance = 0 if not ours.is_floating_point() else 2e-2 if is_half else 1e-4
        if workload == "gpt2-decode":
            peers = {"PyTorch": partial(self.load_gpt2, inputs)}
        elif workload == "training-step":
            peers = {"PyTorch": partial(self.load_training, inputs)}
        else:
            peers = {
                name: partial(self.load_function, name, function, inputs, is_half)
                for name, function in WORKLOADS[workload.partition("/")[0]].items()
                if name != "CuPy" or (cupy and self.on_card and not is_half)
            }
        problems = []
        for name, load in peers.items():
            try:
                function, arguments, theirs = load()
                if how := difference(ours, theirs, tolerance):
                    problems.append(f"differs from {name} {how}")
                self.peers.append((name if self.on_card else f"{name} (CPU)", function, arguments))
            except Exception as error:
                traceback.print_exc()
                problems.append(f"{name} failed: {traceback.format_exception_only(error)[0].splitlines()[0]}")
                # If the error has spoilt the CUDA context, this ends the process, and the next workload gets a new one.
                self.wait()
        return problems

    def load_function(self, name: str, function: Function, inputs: list[str], is_half: bool) -> Ready:
        arrays = [np.load(path) for path in inputs]
        if name == "CuPy":
            cupy.cuda.Device(torch.cuda.current_device()).use()
            arguments = [cupy.asarray(own) for own in arrays]
            return function, arguments, torch.from_numpy(function(*arguments).get()).to(self.device)
        arguments = [torch.from_numpy(own).to(self.device, torch.bfloat16 if is_half else None) for own in arrays]
        function = torch.compile(function, dynamic=False) if name == "torch.compile" else function
        return function, arguments, function(*arguments)

    def load_training(self, inputs: list[str]) -> Ready:
        x, labels, *params = (torch.from_numpy(np.load(path)).to(self.device) for path in inputs)
        optimiser = torch.optim.Adam([param.requires_grad_() for param in params], lr=1e-4, fused=True)

        def step() -> torch.Tensor:
            hidden = F.linear(F.linear(x, *params[:2]).tanh(), *params[2:4]).tanh()
            loss = F.cross_entropy(F.linear(hidden, *params[4:]), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            return loss.detach()

        return step, [], [step() for _ in range(CHECKED_STEP)][-1]

    def load_gpt2(self, inputs: list[str]) -> Ready:
        with torch.device(self.device):
            prompt, chosen, heads = (torch.tensor(np.load(path)) for path in inputs[:3])
            model, last, start, steps = torch_gpt2.before_decode(inputs[3], int(heads), prompt, len(chosen))
        tokens = torch.cat([last, chosen[:-1]]).split(1)
        logits = torch.stack([model.read(token, position) for position, token in enumerate(tokens, start)])
        return torch_gpt2.decode, [model, last, start, steps], logits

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
