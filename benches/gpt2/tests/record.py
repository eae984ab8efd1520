"""Records what PyTorch computes with DistilGPT-2, for distilgpt2.rs. It needs torch, transformers and safetensors."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

MODEL = "distilbert/distilgpt2"
PROMPT = "In 1843, Ada Lovelace published the first program for Babbage’s Analytical Engine, and she wrote that"
NEW_TOKENS = 32
# Every logit is kept after the whole prompt, and one in this many at each other position.
STRIDE = 101

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
tokens = prompt
with torch.no_grad():
    for _ in range(NEW_TOKENS):
        tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
    logits = model(tokens).logits[0]

length = prompt.shape[1]
tensors = {
    "prompt": prompt[0],
    "greedy": tokens[0, length:],
    "logits": logits[length - 1],
    "strided_logits": logits[:, ::STRIDE],
}
metadata = {
    "prompt": PROMPT,
    "text": tokenizer.decode(tokens[0]),
    "stride": str(STRIDE),
    "source": f"{MODEL}, PyTorch {torch.__version__}, transformers {transformers.__version__}",
}
tensors = {name: x.clone().contiguous() for name, x in tensors.items()}
save_file(tensors, Path(__file__).with_name("pytorch.safetensors"), metadata)
print(metadata["text"])
