"""Writes tests/data/examples/smollm2.safetensors: a prompt, and how SmolLM2-135M continues it in transformers."""
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME, COUNT, STEP = "HuggingFaceTB/SmolLM2-135M", 8, 32

model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, attn_implementation="eager").eval()
prompt = AutoTokenizer.from_pretrained(NAME)("A protein folds into its shape because", return_tensors="pt").input_ids[0]
ids, logits = prompt, []
with torch.no_grad():
    for _ in range(COUNT):
        logits.append(model(ids[None], use_cache=False).logits[0, -1])
        ids = torch.cat([ids, logits[-1].argmax()[None]])

saved = {"prompt": prompt, "continued": ids[len(prompt):], "logits": torch.stack(logits)[:, ::STEP].contiguous()}
save_file(saved, "tests/data/examples/smollm2.safetensors")
