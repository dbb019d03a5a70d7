"""Writes what transformers makes of tests/data/esm/proteins.fasta in float32.

With no arguments: tests/data/esm/esm2_t6_8M.safetensors. With MODEL and OUT: the same for another model or its folder.
"""
import sys

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, EsmForMaskedLM

SMALLEST = "facebook/esm2_t6_8M_UR50D"
VARIANTS = ["I44A", "I44V", "M1G", "G76A", "K48R:L8P"]

source, out = sys.argv[1:] or (SMALLEST, "tests/data/esm/esm2_t6_8M.safetensors")
tokenizer = AutoTokenizer.from_pretrained(SMALLEST)
model = EsmForMaskedLM.from_pretrained(source, attn_implementation="eager").eval()
torch.set_grad_enabled(False)

with open("tests/data/esm/proteins.fasta") as file:
    records = [record.splitlines() for record in file.read().split(">")[1:]]
sequences = {lines[0].split()[0]: "".join(lines[1:]) for lines in records}

saved = {}
for name, sequence in sequences.items():
    given = tokenizer(sequence, return_tensors="pt")
    hidden = model.esm(**given).last_hidden_state[0, 1:-1]
    saved[name + ".embeddings"], saved[name + ".mean"] = hidden, hidden.mean(0)
    saved[name + ".logits"] = model.lm_head(hidden)
    saved[name + ".contacts"] = model.predict_contacts(given["input_ids"], given["attention_mask"])[0]

scores = []
for variant in VARIANTS:
    given = tokenizer(sequences["ubiquitin"], return_tensors="pt")
    changes = [(int(text[1:-1]), *tokenizer.convert_tokens_to_ids([text[0], text[-1]])) for text in variant.split(":")]
    for site, _, _ in changes:
        given["input_ids"][0, site] = tokenizer.mask_token_id
    log_p = model(**given).logits[0].log_softmax(-1)
    scores.append(sum(log_p[site, new] - log_p[site, old] for site, old, new in changes))
saved["ubiquitin.scores"] = torch.stack(scores)

# What PyTorch loses in each half type, on the CPU. One sequence's error is too much a matter of luck.
ubiquitin = sequences["ubiquitin"]
given = tokenizer([ubiquitin[cut:] + ubiquitin[:cut] for cut in range(0, 76, 2)], return_tensors="pt")
exact = model.esm(**given).last_hidden_state[:, 1:-1]
for dtype in "float16", "bfloat16":
    narrow = EsmForMaskedLM.from_pretrained(source, dtype=getattr(torch, dtype)).eval()
    saved["error." + dtype] = (narrow.esm(**given).last_hidden_state[:, 1:-1] - exact).norm() / exact.norm()

save_file({name: t.contiguous() for name, t in saved.items()}, out)
