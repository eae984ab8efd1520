"""Writes the samples in this folder with each format's own writer: pip install torch gguf safetensors huggingface_hub."""

import os
from collections import OrderedDict

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Value
from huggingface_hub import save_torch_state_dict

os.chdir(os.path.dirname(os.path.abspath(__file__)))
x = torch.arange(6).reshape(2, 3)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


# Every type of metadata and of plain tensor, one block, and a block type that is not read.
writer = gguf.GGUFWriter("plain.gguf", "llama")
writer.add_custom_alignment(64)
values = dict(UINT8=200, INT8=-100, UINT16=60000, INT16=-30000, UINT32=4 * 10**9, INT32=-2 * 10**9, UINT64=2**63)
values |= dict(INT64=-(2**62), FLOAT32=0.5, FLOAT64=0.1, BOOL=True, STRING="é")
for name, value in values.items():
    writer.add_key_value(name, value, Value[name])
    writer.add_key_value(name + "S", [value] * 2, Value.ARRAY, Value[name])
writer.add_array("nested", [[1, 2], ["a"]])
for dtype in ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]:
    writer.add_tensor(dtype, x.numpy().astype(dtype))
writer.add_tensor("bfloat16", gguf.quantize(x.float().numpy(), Type.BF16), raw_dtype=Type.BF16)
writer.add_tensor("unread", np.zeros((1, 66), np.uint8), raw_dtype=Type.IQ2_XXS)
writer.add_tensor("block", gguf.quantize(np.arange(32, dtype="f4") % 16 - 8, Type.Q4_0), raw_dtype=Type.Q4_0)
finish(writer)

# Random blocks of each type, and what the package decodes them to.
writer, rng = gguf.GGUFWriter("blocks.gguf", "llama"), np.random.default_rng(0)
for name in "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS".split():
    length, size = gguf.GGML_QUANT_SIZES[Type[name]]
    while True:
        blocks = rng.integers(256, size=(2, size * (2 if length == 32 else 1)), dtype=np.uint8)
        with np.errstate(invalid="ignore"):
            weights = gguf.dequantize(blocks, Type[name])
        if np.isfinite(weights).all():
            break
    writer.add_tensor(name, blocks, raw_dtype=Type[name])
    writer.add_tensor(name + ".decoded", weights)
finish(writer)

layer = torch.nn.Linear(3, 2)
layer.load_state_dict({"weight": x, "bias": torch.tensor([-1, 1])})
torch.save(layer.state_dict(), "linear.pt")
save_torch_state_dict(layer.state_dict(), ".", max_shard_size=24)
torch.save(layer, "module.pt")
optimiser = torch.optim.SGD(layer.parameters())
torch.save({"epoch": 3, "model": layer.state_dict(), "optimiser": optimiser.state_dict()}, "run.pt")

types = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64 complex128"
tensors = {name: x.to(getattr(torch, name)) for name in types.split() + ["float8_e4m3fn"]}
torch.save(tensors | {"conjugated": tensors["complex64"].conj()}, "types.pt", pickle_protocol=4)

base = torch.arange(24, dtype=torch.float32).reshape(2, 3, 4)
noted = base[0]
noted.note = "an attribute"
views = OrderedDict(whole=base, row=base[1, 2], turned=base.permute(2, 0, 1), stepped=base[:, 1:, 1::2], noted=noted)
views.update(rows=base[:, 1], scalar=base[1, 1, 1], empty=base[:, 3:], expanded=base[0, 1].expand(2, 4))
torch.save({"views": views, "list": [torch.nn.Parameter(base[1]), {7: (base,)}]}, "views.pt")

torch.serialization.set_crc32_options(False)
torch.save(x, "unchecked.pt")
