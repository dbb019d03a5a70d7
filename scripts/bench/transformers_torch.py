"""PyTorch's side of transformers.lua. Usage: transformers_torch.py CASE ARGUMENTS. Prints lines of `case name number`.

A case prepares its work, and yields a name and a function for each figure.
"""
import statistics
import sys
import time
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda"
ESM_TOKENS = "<<<<LAGVSERTIDPKQNFYMHWC"
CLS, EOS = 0, 2


def seconds_per_call(fn, calls=5):
    times = []
    for _ in range(calls + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        fn()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def esm(rows, length):
    from transformers import EsmConfig, EsmModel

    config = EsmConfig(vocab_size=33, hidden_size=1280, intermediate_size=5120, num_attention_heads=20,
                       num_hidden_layers=33, position_embedding_type="rotary", token_dropout=True, pad_token_id=1,
                       mask_token_id=32, emb_layer_norm_before=False, attn_implementation="sdpa")
    with torch.device(DEVICE):
        model = EsmModel(config, add_pooling_layer=False).bfloat16().eval()
        ids = torch.randint(4, 24, (int(rows), int(length)))
        positions = torch.arange(int(length))[None]

    # Compiled or captured, the model's own forward makes a mask of ones, which rules out SDPA's fastest kernels.
    def unmasked():
        x = model.embeddings(ids)
        return model.encoder(x, position_embeddings=model.rotary_embeddings(x, positions)).last_hidden_state

    def graph_of(fn):
        graph = torch.cuda.CUDAGraph()
        for _ in range(2):
            fn()
        with torch.cuda.graph(graph):
            fn()
        return graph

    yield "eager", partial(seconds_per_call, graph_of(unmasked).replay)
    for layer in model.encoder.layer:
        layer.compile(dynamic=False)
    yield "compiled", partial(seconds_per_call, graph_of(unmasked).replay)


def token(prompt, count):
    from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

    prompt, count = int(prompt), int(count)
    config = LlamaConfig(vocab_size=49152, hidden_size=576, intermediate_size=1536, num_attention_heads=9,
                         num_key_value_heads=3, num_hidden_layers=30, tie_word_embeddings=True,
                         attn_implementation="sdpa")
    with torch.device(DEVICE):
        model = LlamaForCausalLM(config).bfloat16().eval()
        ids, positions = torch.ones(1, prompt, dtype=torch.long), torch.arange(prompt + count)[None]
    cache = StaticCache(config=config, max_cache_len=prompt + count)

    def step(ids, positions):
        return model(ids, position_ids=positions, past_key_values=cache).logits[:, -1:].argmax(-1)

    def generate(fn, count):
        cache.reset()
        last, times = step(ids, positions[:, :prompt]), []
        for place in range(prompt, prompt + count - 1):
            start = time.perf_counter()
            last = fn(last, positions[:, place:place + 1].clone()).clone()
            last.item()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    for name, fn in ("eager", step), ("compiled", torch.compile(step, mode="reduce-overhead", dynamic=False)):
        generate(fn, 5)
        yield name, partial(generate, fn, count)


def attention(*shapes):
    def timed(backend, q, k, v, batch=4):
        moments = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        with sdpa_kernel(backend):
            for moment in moments:
                for _ in range(batch):
                    torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
                moment.record()
        torch.cuda.synchronize()
        return statistics.median(1e-3 * a.elapsed_time(b) / batch for a, b in zip(moments, moments[1:]))

    for name in shapes:
        rows, length, heads, key_heads, width = map(int, name.split("x"))
        qkv = [torch.randn(rows, length, count, width, dtype=torch.bfloat16, device=DEVICE).transpose(1, 2)
               for count in (heads, key_heads, key_heads)]
        for backend in SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION:
            timed(backend, *qkv, batch=1)
            yield name, partial(timed, backend, *qkv)


def errors(folder, *sequences):
    from transformers import EsmForMaskedLM

    ids = torch.tensor([[CLS, *map(ESM_TOKENS.index, sequence), EOS] for sequence in sequences], device=DEVICE)

    def embeddings(dtype):
        model = EsmForMaskedLM.from_pretrained(folder, dtype=getattr(torch, dtype)).to(DEVICE).eval()
        return model.esm(ids).last_hidden_state[:, 1:-1]

    exact = embeddings("float32")
    for dtype in "float16", "bfloat16":
        yield dtype, ((embeddings(dtype) - exact).norm() / exact.norm()).item


if __name__ == "__main__":
    case, *arguments = sys.argv[1:]
    with torch.no_grad():
        for figure, measure in {fn.__name__: fn for fn in (esm, token, attention, errors)}[case](*arguments):
            print(case, figure, measure())
