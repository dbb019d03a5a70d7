"""Times evoformer_model.py for evoformer.lua, and prints lines of `size name value`.

Usage: evoformer_torch.py cuda|cpu FILE SEQUENCESxRESIDUES...
FILE holds a block's weights, an input, and vlakern's result for it under `result.`.

On the GPU a sublayer's time is that of its fastest attention, compiled and replayed from a CUDA graph.
Several processes compile at once; they then take turns on the card.
"""

import os
import statistics
import sys
import time

import evoformer_model as model
import torch
import torch.multiprocessing as multiprocessing
from safetensors.torch import load_file

ATTENTIONS = {"sdpa": model.attend_sdpa, "flex": model.attend_flex, "unmasked": model.attend_unmasked}
SUBLAYERS = {
    "msa_att_row": lambda w, s, attend: model.row_attention(w, s["m"], s["z"], s["msa_mask"], attend),
    "msa_att_col": lambda w, s, attend: model.column_attention(w, s["m"], s["msa_mask"], attend),
    "msa_transition": lambda w, s, _: model.transition(w, "msa_transition", s["m"]),
    "outer_product_mean": lambda w, s, _: model.outer_product_mean(w, s["m"], s["z"], s["msa_mask"]),
    "tri_mul_out": lambda w, s, _: model.triangle_multiply(w, "out", s["z"], s["pair_mask"]),
    "tri_mul_in": lambda w, s, _: model.triangle_multiply(w, "in", s["z"], s["pair_mask"]),
    "tri_att_start": lambda w, s, attend: model.triangle_attention(w, "start", s["z"], s["pair_mask"], attend),
    "tri_att_end": lambda w, s, attend: model.triangle_attention(w, "end", s["z"], s["pair_mask"], attend),
    "pair_transition": lambda w, s, _: model.transition(w, "pair_stack.pair_transition", s["z"]),
}
INPUTS = ("m", "z", "msa_mask", "pair_mask")


def load(path, device, dtype):
    return {name: t.to(dtype) for name, t in load_file(path, device).items()}


def random_inputs(size, device, dtype):
    sequences, residues = map(int, size.split("x"))
    like = {"device": device, "dtype": dtype}
    return {
        "m": torch.randn(sequences, residues, 256, **like),
        "z": torch.randn(residues, residues, 128, **like),
        "msa_mask": (torch.rand(sequences, residues) > 0.1).to(**like),
        "pair_mask": (torch.rand(residues, residues) > 0.1).to(**like),
    }


def replay_seconds(call):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(13)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in zip(events[1:], events[2:])) / 1e3


@torch.no_grad()
def time_share(worker, shares, path, all_compiled, card):
    weights, calls = load(path, "cuda", torch.bfloat16), []
    torch._dynamo.config.recompile_limit = 64
    for size, name, attention in shares[worker]:
        compiled = torch.compile(SUBLAYERS[name], dynamic=False)
        calls.append((compiled, size, name, attention))
        compiled(weights, random_inputs(size, "cuda", torch.bfloat16), ATTENTIONS[attention])
        torch.cuda.empty_cache()
    torch.cuda.synchronize()
    all_compiled.wait()
    with card:
        for compiled, size, name, attention in calls:
            inputs = random_inputs(size, "cuda", torch.bfloat16)
            seconds = replay_seconds(lambda: compiled(weights, inputs, ATTENTIONS[attention]))
            print(size, name if attention == "unmasked" else name + ".masked", seconds, flush=True)
            torch.cuda.empty_cache()
    all_compiled.wait()


def time_sublayers(path, sizes):
    tasks = [
        (size, name, attention)
        for attention in ATTENTIONS
        for name in SUBLAYERS
        for size in sizes
        if "_att_" in name or attention == "flex"
    ]
    workers = min(os.cpu_count(), len(tasks), 14)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    shares = [tasks[worker::workers] for worker in range(workers)]
    multiprocessing.spawn(time_share, (shares, path, context.Barrier(workers), context.Lock()), workers)


def time_cudnn_core(length=1024):
    q, k, v = torch.randn(3, length, length, 4, 32, device="cuda", dtype=torch.bfloat16).transpose(2, 3)
    bias = torch.randn(4, length, length, device="cuda", dtype=torch.bfloat16)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        model.attend_unmasked(q, k, v, bias, None)
        print("core cudnn", replay_seconds(lambda: model.attend_unmasked(q, k, v, bias, None)))


def compare_errors(path):
    exact, narrow = load(path, "cuda", torch.float32), load(path, "cuda", torch.bfloat16)
    expected = model.block(exact, *(exact[name] for name in INPUTS))
    own = model.block(narrow, *(narrow[name] for name in INPUTS), model.attend_sdpa)
    for name, reference, result in zip("mz", expected, own):
        for who, t in ("torch", result.float()), ("vlakern", exact["result." + name]):
            print("error", f"{who}.{name}", ((t - reference).norm() / reference.norm()).item())


def time_eager_on_cpu(path, sizes):
    weights = load(path, "cpu", torch.float32)
    for size in sizes:
        inputs = random_inputs(size, "cpu", torch.float32)
        for attend in 3 * [model.attend_plain, model.attend_sdpa, model.attend_unmasked]:
            state = dict(inputs)
            for name, sublayer in SUBLAYERS.items():
                start = time.perf_counter()
                state["m" if name.startswith("msa") else "z"] = sublayer(weights, state, attend)
                print(size, name if attend is model.attend_unmasked else name + ".masked", time.perf_counter() - start)


if __name__ == "__main__":
    device, path, *sizes = sys.argv[1:]
    torch.set_grad_enabled(False)
    if device == "cpu":
        time_eager_on_cpu(path, sizes)
    else:
        time_sublayers(path, sizes)
        time_cudnn_core()
        compare_errors(path)
