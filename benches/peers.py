"""The NumPy, PyTorch and llama.cpp sides of the benchmarks, and the worker that times them for src/python.rs.

A request is one line of JSON, `[method, arguments]`. Its reply is `{"Ok": value}` or `{"Err": message}`.
"""

import ctypes
import json
import os
import sys
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Callable

try:
    import numpy as np
except ImportError:
    np = None
try:
    import torch
    import torch.nn.functional as F
    import torch_attention
    import torch_gpt2
    import torch_layers
    import torch_steps
except ImportError:
    torch = None
try:
    import llama_peer
except ImportError:
    llama_peer = None


@dataclass
class Peer:
    """A function of the workload's arguments. One that works in place returns what it wrote."""

    name: str
    library: str
    function: Callable
    compiled: bool = False
    # It takes many seconds and cannot win, so it runs only under `--all`.
    slow: bool = False
    # Turns the workload's arguments into the function's, untimed.
    prepare: Callable = lambda *arguments: arguments


numpy = partial(Peer, "NumPy", "NumPy")
eager = partial(Peer, "PyTorch", "PyTorch")
compiled = partial(Peer, "torch.compile", "PyTorch", compiled=True)


def adam(g, w, m, v):
    m *= 0.9
    m += 0.1 * g
    v *= 0.999
    v += 0.001 * g * g
    w -= 1e-3 * m / (v**0.5 + 1e-8)
    return w, m, v


# So late a step that the fused kernel's bias corrections are 1, as the other sides have none.
LATE_STEP = torch and [torch.tensor(1e6)]


def fused_adam(g, w, m, v):
    torch._fused_adam_(
        [w], [g], [m], [v], [], LATE_STEP,
        lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8, amsgrad=False, maximize=False,
    )
    return w, m, v


def numpy_gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


def torch_gelu(x):
    return F.gelu(x, approximate="tanh")


def add_transposed(a):
    return a + a.T


def normalise(planes, centre, spread):
    planes /= 255
    planes -= centre[:, None, None]
    planes /= spread[:, None, None]
    return planes


def numpy_image(image, centre, spread):
    crop = image[40:1040, 60:1860].transpose(2, 0, 1)
    return normalise(crop.astype(np.float32, order="C"), centre, spread)


def torch_image(image, centre, spread):
    crop = image[40:1040, 60:1860].permute(2, 0, 1)
    return normalise(crop.to(torch.float32, memory_format=torch.contiguous_format), centre, spread)


def numpy_softmax(x):
    y = x - x.max(1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(1, keepdims=True)
    return y


def numpy_layer_norm(x, gain, bias):
    y = x - x.mean(1, keepdims=True)
    y /= np.sqrt(np.einsum("nd,nd->n", y, y) / x.shape[1] + 1e-5)[:, None]
    y *= gain
    y += bias
    return y


def torch_layer_norm(x, gain, bias):
    return F.layer_norm(x, gain.shape, gain, bias, 1e-5)


def numpy_k_means(x, c):
    scores = x @ (-2 * c.T)
    scores += (c * c).sum(1)
    return scores.argmin(1)


def torch_k_means(x, c):
    return torch.addmm((c * c).sum(1), x, c.T, alpha=-2).argmin(1)


def numpy_interior(u, v):
    inside = v[1:-1, 1:-1]
    np.add(u[:-2, 1:-1], u[2:, 1:-1], out=inside)
    inside += u[1:-1, :-2]
    inside += u[1:-1, 2:]
    inside *= 0.25
    return v


def torch_interior(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return v


def torch_wrap(u, v):
    return v.copy_(0.25 * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1)))


def grouped_convolution(x, kernel):
    return F.conv2d(x.flatten(1, 2), kernel.flatten(0, 1), padding=1, groups=len(kernel)).view(x.shape)


def training_step(fused, x, labels, *params):
    w0, b0, w1, b1 = params = [param.requires_grad_() for param in params]
    optimiser = torch.optim.Adam(params, lr=0.005, fused=fused)

    def step():
        with torch.enable_grad():
            loss = F.cross_entropy(torch.addmm(b1, torch.addmm(b0, x, w0).relu(), w1), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return w0.detach()

    return [step]


def lstm_step(x, u, w, bias):
    layer = torch.nn.LSTM(x.shape[2], w.shape[2])
    for param, value in zip(layer.parameters(), [u, w, bias, 0 * bias]):
        param.copy_(value.view(param.shape))

    def step():
        with torch.enable_grad():
            return torch.autograd.grad(layer(x)[0].square().sum(), list(layer.parameters()))[1].view(w.shape)

    return [step]


def state_space_step(*operands):
    a, x, dt, into, out_of = operands = [operand.requires_grad_() for operand in operands]
    h, ys = 0, []
    with torch.enable_grad():
        for x_now, dt_now, into_now, out_now in zip(x.unbind(), dt.unbind(), into.unbind(), out_of.unbind()):
            h = (dt_now[..., None] * a).exp() * h + (dt_now * x_now)[..., None] * into_now[:, None]
            ys.append(h @ out_now[..., None])
        return torch.autograd.grad(torch.stack(ys).square().sum(), operands)[0]


def backward(forward, name="PyTorch", arrange=lambda operand: operand):
    """The arguments are the result's gradient and then the operands. The first operand's gradient is checked."""

    def prepare(gradient, *operands):
        operands = [arrange(operand).requires_grad_(operand.is_floating_point()) for operand in operands]
        with torch.enable_grad():
            result = forward(*operands)
        return result, [operand for operand in operands if operand.requires_grad], arrange(gradient.view(result.shape))

    return [Peer(name, "PyTorch", lambda *given: torch.autograd.grad(*given, retain_graph=True)[0], prepare=prepare)]


def layers() -> dict[str, list[Peer]]:
    """The peers of both passes of each layer."""
    peers, name, last = {}, "PyTorch, channels last", torch_layers.channels_last
    for key, layer in (torch_layers.IMAGE_LAYERS | torch_layers.OTHER_LAYERS).items():
        forwards, backwards = [eager(layer)], backward(layer)
        if key in torch_layers.IMAGE_LAYERS:
            forwards.append(Peer(name, "PyTorch", layer, prepare=lambda *operands: map(last, operands)))
            backwards += backward(layer, name, last)
        peers |= {f"layer_{key}": forwards, f"layer_{key}_backward": backwards}
    return peers


def attention() -> dict[str, list[Peer]]:
    """The peers of each kind of attention, forward and with the backward pass."""
    peers = {}
    for key, spellings in torch_attention.SPELLINGS.items():
        for suffix, prepare in [("", torch_attention.forward), ("_both", torch_attention.both_passes)]:
            named = [(f"PyTorch, {name}", partial(prepare, make)) for name, make in spellings.items()]
            peers[f"attention_{key}{suffix}"] = [Peer(name, "PyTorch", lambda run: run(), prepare=own) for name, own in named]
    return peers


def steps() -> dict[str, list[Peer]]:
    """The peers of each training step."""
    return {
        f"step_{key}": [Peer(name, "PyTorch", lambda step: step(), prepare=prepare) for name, prepare in forms.items()]
        for key, forms in torch_steps.STEPS.items()
    }


def both(function):
    return [numpy(function), eager(function)]


WORKLOADS = {
    "adam": [numpy(adam), Peer("PyTorch fused", "PyTorch", fused_adam), compiled(adam)],
    "gelu": [numpy(numpy_gelu), eager(torch_gelu), compiled(torch_gelu)],
    "add": both(lambda a, b: a + b),
    "copy_planes": [
        numpy(lambda image: np.ascontiguousarray(image.transpose(2, 0, 1))),
        eager(lambda image: image.permute(2, 0, 1).contiguous()),
    ],
    "add_transposed": [*both(add_transposed), compiled(add_transposed)],
    "normalise_image": [numpy(numpy_image), eager(torch_image), compiled(torch_image)],
    "sum_axis": [*both(lambda x, axis: x.sum(axis)), compiled(lambda x, axis: x.sum(axis))],
    "softmax": [numpy(numpy_softmax), eager(lambda x: x.softmax(1)), compiled(lambda x: x.softmax(1))],
    "layer_norm": [numpy(numpy_layer_norm), eager(torch_layer_norm), compiled(torch_layer_norm)],
    "matmul": both(lambda a, b: a @ b),
    "transposed_matmul": both(lambda a, b: a.T @ b),
    "integer_matmul": [numpy(lambda a, b: a @ b, slow=True), eager(lambda a, b: a @ b)],
    "four_index": [
        numpy(lambda g, c: np.einsum("ip,jq,kr,ls,ijkl->pqrs", c, c, c, c, g, optimize=True)),
        # Without opt_einsum, PyTorch contracts from left to right.
        eager(lambda g, c: torch.einsum("ijkl,ip,jq,kr,ls->pqrs", g, c, c, c, c)),
    ],
    # As one eager expression, these two would need a temporary of 4 GiB.
    "min_plus": [
        compiled(lambda a, b: (a[:, :, None] + b).amin(1)),
        Peer("NumPy loop", "NumPy", lambda a, b: np.stack([(row[:, None] + b).min(0) for row in a])),
    ],
    "l1_distance": [eager(lambda a, b: torch.cdist(a, b, p=1)), compiled(lambda a, b: (a[:, None] - b).abs().sum(2))],
    "k_means": [numpy(numpy_k_means), eager(torch_k_means), compiled(torch_k_means)],
    "stencil_interior": [numpy(numpy_interior), compiled(torch_interior)],
    "stencil_wrap": [compiled(torch_wrap)],
    "convolution": [eager(lambda x, kernel: F.conv2d(x, kernel, padding=1))],
    "grouped_convolution": [eager(grouped_convolution)],
    "training_step": [
        eager(lambda step: step(), prepare=partial(training_step, False)),
        Peer("PyTorch fused", "PyTorch", lambda step: step(), prepare=partial(training_step, True)),
    ],
    "lstm_step": [eager(lambda step: step(), prepare=lstm_step)],
    "state_space_step": [eager(state_space_step)],
    "matmul_backward": backward(lambda a, b: a @ b),
    "convolution_backward": backward(lambda x, kernel: F.conv2d(x, kernel, padding=1)),
    "softmax_backward": backward(lambda x: x.softmax(1)),
    "gpt2_prompt": torch and [
        peer(torch_gpt2.Gpt2.read, prepare=torch_gpt2.before_prompt) for peer in (eager, compiled)
    ],
    "gpt2_decode": torch and [eager(torch_gpt2.decode, prepare=torch_gpt2.before_decode)],
    "language_model": llama_peer and [
        Peer(name, "llama.cpp", lambda call: call(), prepare=partial(llama_peer.prepare, is_flash))
        for name, is_flash in [("llama.cpp", False), ("llama.cpp, flash attention", True)]
    ],
    **(layers() | attention() | steps() if torch else {}),
}


def read(argument):
    if not isinstance(argument, dict):
        return argument
    array = np.fromfile(argument["file"], argument["dtype"]).reshape(argument["shape"])
    os.remove(argument["file"])
    return array


def own_copy(argument, library):
    """Some peers write to their arguments, and each library has its own allocator."""
    if not isinstance(argument, np.ndarray):
        return argument
    return argument.copy() if library != "PyTorch" else torch.from_numpy(argument).clone()


def expose_sleef():
    """conda-forge's PyTorch keeps Sleef in a library of its own, which `torch.compile` does not link to.

    Its test for vector instructions, run in a subprocess, then fails, and it silently emits scalar code.
    """
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    if sleef.exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}"


class Worker:
    """The methods are the requests."""

    def start(self, threads):
        """Replies with the libraries that are absent. Arrays reach PyTorch through NumPy."""
        self.threads = threads
        self.absent = ["NumPy", "PyTorch"] if np is None else ["PyTorch"] if torch is None else []
        self.absent += [] if llama_peer else ["llama.cpp"]
        if torch:
            expose_sleef()
            torch.set_num_threads(threads)
            torch.set_grad_enabled(False)
        return self.absent

    def load(self, key, arguments, exhaustive):
        """Replies with the name of each peer."""
        self.calls = []
        self.peers = [p for p in WORKLOADS[key] or [] if p.library not in self.absent and (exhaustive or not p.slow)]
        if self.peers:
            arguments = [read(argument) for argument in arguments]
        for peer in self.peers:
            function = peer.function
            if peer.compiled:
                # Otherwise each call would first try the kernels compiled for earlier sizes.
                torch.compiler.reset()
                function = torch.compile(function, dynamic=False, fullgraph=True, options={"compile_threads": 1})
            copies = (own_copy(argument, peer.library) for argument in arguments)
            self.calls.append(partial(function, *peer.prepare(*copies)))
        return [peer.name for peer in self.peers]

    def first(self, position, file):
        """Makes a peer's first call, and writes its result to `file` in row-major order."""
        start = perf_counter()
        result = self.calls[position]()
        seconds = None if self.peers[position].compiled else perf_counter() - start
        result = np.stack([np.asarray(part) for part in result]) if isinstance(result, tuple) else np.asarray(result)
        result = np.ascontiguousarray(result, np.int64 if result.dtype.kind in "iu" else None)
        result.tofile(file)
        return {"shape": result.shape, "dtype": result.dtype.name, "seconds": seconds}

    def time(self, position, untimed, count):
        """Replies with the seconds that `count` calls take, straight after some `untimed` ones."""
        call = self.calls[position]
        for _ in range(untimed):
            call()
        start = perf_counter()
        for _ in range(count):
            call()
        return perf_counter() - start

    def peak(self, position: int) -> int:
        """Replies with the most bytes that a call holds at once from PyTorch's allocator."""
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            self.calls[position]()
        events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        return max(accumulate(event.nbytes() for event in sorted(events, key=lambda own: own.start_ns())), default=0)


def until_asleep() -> None:
    """Waits until no idle thread spins on a core that the next side needs. The system counts their time every few ms."""
    for _ in range(100):
        used = process_time()
        sleep(0.005)
        if process_time() - used < 0.001:
            return


def main():
    # Whatever the libraries print must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"Ok": getattr(worker, method)(*arguments)}
        except Exception as error:
            reply = {"Err": f"{type(error).__name__}: {error}"}
        if worker.threads > 1:
            until_asleep()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
