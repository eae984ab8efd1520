"""Records ten steps of each optimiser in PyTorch, for training.rs: `python record_steps.py > steps.json`."""

import json

import torch

OPTIMISERS = {
    "adam": lambda params: torch.optim.Adam(params, lr=0.05),
    "adam with decay": lambda params: torch.optim.Adam(params, lr=0.05, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1),
    "adamw": lambda params: torch.optim.AdamW(params, lr=0.05, weight_decay=0.1),
    "sgd": lambda params: torch.optim.SGD(params, lr=0.1),
    "sgd with momentum": lambda params: torch.optim.SGD(params, lr=0.1, momentum=0.9, weight_decay=0.01),
}


def wave(shape, phase):
    count = torch.Size(shape).numel()
    return torch.sin(phase + 1.7 * torch.arange(count, dtype=torch.float64)).reshape(shape)


def record(make):
    x, labels = wave([6, 3], 0), torch.tensor([0, 2, 1, 1, 0, 2])
    shapes = [[3, 4], [4], [4, 3], [3]]
    params = w0, b0, w1, b1 = [wave(shape, 1 + n).requires_grad_() for n, shape in enumerate(shapes)]
    optimiser, losses = make(params), []
    for _ in range(10):
        loss = torch.nn.functional.cross_entropy(torch.tanh(x @ w0 + b0) @ w1 + b1, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return {"losses": losses, "weights": torch.cat([param.flatten() for param in params]).tolist()}


rows = [f'"torch": "{torch.__version__}"'] + [f'"{name}": {json.dumps(record(make))}' for name, make in OPTIMISERS.items()]
print("{\n  " + ",\n  ".join(rows) + "\n}")
