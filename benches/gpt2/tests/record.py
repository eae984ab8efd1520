"""Records what PyTorch computes, for published.rs and llama.rs. It needs torch, transformers and safetensors."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

PUBLISHED = {"distilgpt2": "distilbert/distilgpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
PROMPT = "In 1843, Ada Lovelace published the first program for Babbage’s Analytical Engine, and she wrote that"
NEW_TOKENS = 32
# Every logit is kept after the whole prompt, and one in this many at each other position.
STRIDE = 101
VERSIONS = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"

SIZES = {
    "num_hidden_layers": 2, "hidden_size": 12, "intermediate_size": 10, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 8, "vocab_size": 7, "max_position_embeddings": 64, "rms_norm_eps": 1e-3,
}
LLAMA3 = {
    "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
VARIANTS = {
    "llama3": {"model_type": "llama", "rope_theta": 50.0, "rope_scaling": LLAMA3, "tie_word_embeddings": False},
    "linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 3.0}, "mlp_bias": True},
    "mistral": {"model_type": "mistral", "rope_parameters": {"rope_type": "default", "rope_theta": 20.0}},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True},
}


def save(name: str, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    tensors = {key: x.clone().contiguous() for key, x in tensors.items()}
    save_file(tensors, Path(__file__).with_name(f"{name}.safetensors"), metadata)


def published(name: str, repository: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32).eval()
    tokens = prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    for _ in range(NEW_TOKENS):
        tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
    logits, length = model(tokens).logits[0], prompt.shape[1]
    tensors = {
        "prompt": prompt[0],
        "greedy": tokens[0, length:],
        "logits": logits[length - 1],
        "strided_logits": logits[:, ::STRIDE],
    }
    text = tokenizer.decode(tokens[0])
    save(name, tensors, {"prompt": PROMPT, "text": text, "stride": str(STRIDE), "source": f"{repository}, {VERSIONS}"})


def variants() -> None:
    """Tiny random models: each one's configuration, its weights, and its logits after some tokens."""
    torch.manual_seed(0)
    tensors, metadata = {"tokens": torch.randint(SIZES["vocab_size"], [40])}, {"source": VERSIONS}
    for name, variant in VARIANTS.items():
        metadata[name] = json.dumps(SIZES | variant)
        config = transformers.AutoConfig.for_model(**json.loads(metadata[name]))
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for key, weight in model.named_parameters():
            tensors[f"{name}/{key}"] = weight.copy_(torch.randn_like(weight).bfloat16() / 2).bfloat16()
        tensors[f"{name} logits"] = model(tensors["tokens"][None]).logits[0, -1]
    save("variants", tensors, metadata)


with torch.no_grad():
    variants()
    for each in PUBLISHED.items():
        published(*each)
