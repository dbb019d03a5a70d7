"""The peers' side of wall_clock.lua."""
import time

import torch


def seconds_per_call(call, device):
    """The best of eight loops of about 30 ms, by the wall clock."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def loop(calls):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - start) / calls

    loop(1)
    calls = max(1, int(0.03 / loop(2)))
    return min(loop(calls) for _ in range(8))


def replayed(call):
    """A function that replays `call` from a CUDA graph."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    graph.keeps_alive = call
    return graph.replay


def report(calls, device):
    """Prints `group name seconds` for each (group, name, function)."""
    for group, name, call in calls:
        print(group, name, seconds_per_call(call, device), flush=True)
