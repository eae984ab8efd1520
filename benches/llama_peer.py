"""llama.cpp, through llama-cpp-python, on a GGUF file that is written from a Llama-style model's own files."""

import json
import os
import tempfile
from pathlib import Path
from typing import Callable

import gguf
import llama_cpp
import numpy as np

Type = gguf.GGMLQuantizationType
# The types of the matrices, and of the embedding. llama.cpp's quantiser chooses the same for SmolLM2.
TYPES = {"bf16": (Type.BF16, Type.BF16), "q8": (Type.Q8_0, Type.Q8_0), "q4": (Type.Q4_0, Type.Q8_0)}
QUIET = llama_cpp.llama_log_callback(lambda *_: None)


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Reads a safetensors file of `bf16`, which NumPy lacks, as `f32`."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.fromfile(file, np.uint8)
    return {
        name: (data[slice(*at["data_offsets"])].view("u2").astype("u4") << 16).view("f4").reshape(at["shape"])
        for name, at in header.items()
        if at.get("dtype") == "BF16"
    }


def write_gguf(folder: Path, weights: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_weights(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):
            # The two features of a rotary pair are neighbours in GGUF.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = TYPES[weights]["embed" in name] if values.ndim == 2 else Type.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Llama:
    """A context with a cache that is written in place, and logits for the last position only."""

    def __init__(self, folder: Path, weights: str, is_flash: bool) -> None:
        llama_cpp.llama_log_set(QUIET, None)
        llama_cpp.llama_backend_init()
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.gguf")
            write_gguf(folder, weights, path)
            self.model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.flash_attn_type = 256, int(is_flash)
        options.n_threads = options.n_threads_batch = int(os.environ["OMP_NUM_THREADS"])
        self.context = llama_cpp.llama_init_from_model(self.model, options)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))

    def __del__(self) -> None:
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def truncate(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, length, -1)

    def read(self, tokens: list[int]) -> np.ndarray:
        batch = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(batch, len(tokens))):
            raise RuntimeError("llama.cpp cannot read the tokens")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.context, -1), (self.vocabulary,))


def prepare(is_flash: bool, config: str, weights: str, tokens: np.ndarray, kept: int, each: int) -> list[Callable]:
    """Gives a call that reads the tokens after the first `kept`, `each` at a time, and gives the last logits."""
    model, listed = Llama(Path(config).parent, weights, is_flash), tokens.tolist()
    if kept:
        model.read(listed[:kept])

    def call() -> np.ndarray:
        model.truncate(kept)
        return [model.read(listed[first : first + each]) for first in range(kept, len(listed), each)][-1]

    return [call]
