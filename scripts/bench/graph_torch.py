"""The peers of graph.lua: PyTorch Geometric's GATConv, eager and compiled, its max aggregation, and the sparse sum
(cuSPARSE on a GPU). Usage: graph_torch.py DEVICE PEER,PEER... FILE.npz...; prints "file peer value" lines."""

import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy
import torch
from torch_geometric.nn import GATConv, SimpleConv
from torch_geometric.utils import add_self_loops, remove_self_loops, sort_edge_index

FEATURES = 128


def seconds_for(call, calls, device):
    if device == "cpu":
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / calls


def median_seconds(call, device):
    """Short calls run in batches, as vk.bench runs them."""
    seconds_for(call, 2, device)
    calls = max(1, int(0.004 / seconds_for(call, 1, device)))
    return statistics.median(seconds_for(call, calls, device) for _ in range(7))


def measure(case, peers, device):
    nodes, edge_index = int(case.pop("nodes")), case.pop("edge_index").long()
    x, expected = case.pop("x", None), case.pop("y", None)
    features = torch.randn(nodes, FEATURES, device=device)
    if "sparse" in peers:
        row_ptr = torch.searchsorted(edge_index[1], torch.arange(nodes + 1, device=device))
        ones = torch.ones(edge_index.size(1), device=device)
        matrices = [
            torch.sparse_csr_tensor(row_ptr.to(index), edge_index[0].to(index), ones, (nodes, nodes))
            for index in (torch.int32, torch.int64)
        ]
        yield "sparse", min(median_seconds(lambda: matrix @ features, device) for matrix in matrices)
    if "max" in peers:
        aggregate = SimpleConv(aggr="max")
        yield "max", median_seconds(lambda: aggregate(features, edge_index), device)

    _, heads, width = case["att_src"].shape
    inputs = case["lin.weight"].size(1)
    layer = GATConv(inputs, width, heads, add_self_loops=False).to(device).eval()
    layer.load_state_dict(case)
    looped = add_self_loops(remove_self_loops(edge_index)[0], num_nodes=nodes)[0]
    looped = sort_edge_index(looped, num_nodes=nodes, sort_by_row=False)
    x = torch.randn(nodes, inputs, device=device) if x is None else x
    if "eager" in peers:
        yield "eager", median_seconds(lambda: layer(x, looped), device)
    if "compiled" in peers:
        torch.compiler.reset()
        compiled = torch.compile(layer, dynamic=False)
        yield "compiled", median_seconds(lambda: compiled(x, looped), device)
    if expected is not None:
        y = layer(x, looped)
        yield "difference", float((expected - y).norm() / y.norm())


def main():
    device, peers, *paths = sys.argv[1:]
    warnings.filterwarnings("ignore", "Sparse")
    with torch.no_grad():
        for path in paths:
            case = {name: torch.from_numpy(value).to(device) for name, value in numpy.load(path).items()}
            for name, value in measure(case, peers.split(","), device):
                print(Path(path).stem, name, value, flush=True)


if __name__ == "__main__":
    main()
