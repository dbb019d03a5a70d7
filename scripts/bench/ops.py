"""PyTorch's side of ops.lua: the same calls, timed the same way."""
import statistics
import time

import torch

COLUMNS, BYTES = 8192, 256 << 20


def time_small():
    calls, x, y = 20000, torch.randn(4, 4), torch.randn(4, 4)
    print(f"\n{'cpu [4, 4]':24} {'us':>9}")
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
        for _ in range(3):
            start = time.perf_counter()
            for _ in range(calls):
                fn()
            best = min(best, time.perf_counter() - start)
        print(f"{name:24} {1e6 * best / calls:9.2f}")


def microseconds(fn, runs=10, batch=4):
    fn()
    fn()
    moments = [torch.cuda.Event(enable_timing=True) for _ in range(runs + 1)]
    moments[0].record()
    for moment in moments[1:]:
        for _ in range(batch):
            fn()
        moment.record()
    torch.cuda.synchronize()
    return statistics.median(1e3 * a.elapsed_time(b) / batch for a, b in zip(moments, moments[1:]))


def time_large(dtype):
    x, y = (torch.randn(BYTES // COLUMNS // dtype.itemsize, COLUMNS, dtype=dtype, device="cuda") for _ in range(2))
    out, mask, row, column, short = torch.zeros_like(x), x > 0, x[0].clone(), x[:, :1].clone(), x.reshape(-1, 128)
    order = torch.randperm(len(x), device="cuda")
    print(f"\n{str(dtype):24} {'us':>9}")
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
    }.items():
        print(f"{name:24} {microseconds(fn):9.1f}")


with torch.inference_mode():
    print("PyTorch", torch.__version__)
    time_small()
    if torch.cuda.is_available():
        time_large(torch.float32)
        time_large(torch.bfloat16)
