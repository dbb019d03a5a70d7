"""PyTorch's side of ops.lua. Usage: ops_torch.py DEVICE MEBIBYTES. Prints lines of `group name microseconds`."""
import statistics
import sys
import time

import torch

DEVICE, BYTES, COLUMNS = sys.argv[1], int(sys.argv[2]) << 20, 8192


def report(group, name, microseconds):
    print(group, name.replace(" ", "_"), microseconds)


def time_small():
    calls, x, y = 10000, torch.randn(4, 4), torch.randn(4, 4)
    for name, fn in {
        "transpose": lambda: x.transpose(0, 1),
        "reshape": lambda: x.reshape(16),
        "one row": lambda: x[1],
        "a slice": lambda: x[1:3, 1:3],
        "x + y": lambda: x + y,
        "x * 2": lambda: x * 2,
        "exp": lambda: x.exp(),
        "sum of rows": lambda: x.sum(1),
        "matmul": lambda: x.matmul(y),
    }.items():
        best = float("inf")
        for _ in range(5):
            start = time.perf_counter()
            for _ in range(calls):
                fn()
            best = min(best, time.perf_counter() - start)
        report("small", name, 1e6 * best / calls)


def time_on_gpu(fn, runs=5, batch=4):
    moments = [torch.cuda.Event(enable_timing=True) for _ in range(runs + 1)]
    for moment in moments:
        for _ in range(batch):
            fn()
        moment.record()
    torch.cuda.synchronize()
    return statistics.median(1e3 * a.elapsed_time(b) / batch for a, b in zip(moments, moments[1:]))


def time_on_cpu(fn, runs=5):
    moments = []
    for _ in range(runs + 1):
        fn()
        moments.append(time.perf_counter())
    return statistics.median(1e6 * (b - a) for a, b in zip(moments, moments[1:]))


def time_indexed():
    millions, timer = 4000000, time_on_gpu if DEVICE == "cuda" else time_on_cpu
    large, one = torch.zeros(millions, device=DEVICE), torch.randint(millions, (1,), device=DEVICE)
    bins, votes = torch.zeros(256, device=DEVICE), torch.randint(256, (millions,), device=DEVICE)
    weights = torch.rand(millions, device=DEVICE)
    report("indexed", "scatter_ of one element", timer(lambda: large.scatter_(0, one, 1)))
    report("indexed", "histogram of 256 bins", timer(lambda: bins.scatter_add(0, votes, weights)))


def time_large(group):
    dtype, timer = getattr(torch, group), time_on_gpu if DEVICE == "cuda" else time_on_cpu
    x, y = (torch.randn(BYTES // COLUMNS // dtype.itemsize, COLUMNS, dtype=dtype, device=DEVICE) for _ in range(2))
    out, mask, row, column, short = torch.zeros_like(x), x > 0, x[0].clone(), x[:, :1].clone(), x.reshape(-1, 128)
    order = torch.randperm(len(x), device=DEVICE)
    for name, fn in {
        "copy": lambda: out.copy_(x),
        "x * 2": lambda: x * 2,
        "relu": lambda: x.relu(),
        "exp": lambda: x.exp(),
        "sigmoid": lambda: x.sigmoid(),
        "gelu": lambda: torch.nn.functional.gelu(x),
        "x + y": lambda: x + y,
        "x / y": lambda: x / y,
        "x + row": lambda: x + row,
        "x * column": lambda: x * column,
        "x > y": lambda: x > y,
        "where": lambda: torch.where(mask, x, y),
        "to float16": lambda: x.half(),
        "fill": lambda: out.fill_(1.5),
        "transpose": lambda: x.t().contiguous(),
        "index_select": lambda: x.index_select(0, order),
        "sum": lambda: x.sum(),
        "sum of rows": lambda: x.sum(1),
        "sum of columns": lambda: x.sum(0),
        "sum of rows of 128": lambda: short.sum(1),
        "amax of rows": lambda: x.amax(1),
        "amax of columns": lambda: x.amax(0),
        "argmax of rows": lambda: x.argmax(1),
        "norm": lambda: x.norm(),
        "var of rows": lambda: x.var(1),
        "softmax of rows": lambda: x.softmax(1),
        "softmax of rows of 128": lambda: short.softmax(1),
        "cumsum of rows": lambda: x.cumsum(1),
        "softmax of columns": lambda: x.softmax(0),
        "index_add": lambda: x.index_add(0, order, y),
        "sort of rows": lambda: x.sort(dim=1, stable=True),
        "top 8 of rows": lambda: x.topk(8, 1),
    }.items():
        report(group, name, timer(fn))


with torch.inference_mode():
    time_small()
    time_indexed()
    time_large("float32")
    time_large("bfloat16")
