"""The PyTorch side of pose.lua: pose_torch.py DEVICE BATCHxPOINTS... prints lines of `size name seconds`."""
import sys
import time

import torch

from support.wall_clock import replayed, seconds_per_call


def rotation(quat):
    w, x, y, z = (quat / quat.norm(dim=-1, keepdim=True).clamp_min(1e-8)).unbind(-1)
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]


def matrix(quat):
    return torch.stack([entry for row in rotation(quat) for entry in row], -1).unflatten(-1, (3, 3))


def by_product(points, quat, trans):
    return points @ matrix(quat).mT + trans[:, None]


def by_sum(points, quat, trans):
    return (points[:, :, None] * matrix(quat)[:, None]).sum(-1) + trans[:, None]


def by_coordinate(points, quat, trans):
    x, y, z = points.unbind(-1)
    return torch.stack([a * x + b * y + c * z for a, b, c in rotation(quat[:, None])], -1) + trans[:, None]


def tick_seconds(transform, points, quat, trans):
    frame, seconds = bytearray(points.cpu().numpy().tobytes()), []
    for _ in range(2000):
        start = time.perf_counter()
        arrived = torch.frombuffer(frame, dtype=torch.float32).to(points.device).view(points.shape)
        transform(arrived, quat, trans).cpu().numpy().tobytes()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)


def measure(size, device):
    batch, count = map(int, size.split("x"))
    inputs = [torch.randn(shape, device=device) for shape in [(batch, count, 3), (batch, 4), (batch, 3)]]
    copy = torch.empty_like(inputs[0])
    print(size, "copy", seconds_per_call(lambda: copy.copy_(inputs[0]), device))
    print(size, "eager", seconds_per_call(lambda: by_product(*inputs), device))

    # The compiler does best with one form when it is bound by launches, and with another when by memory.
    timed = []
    for form in [by_sum, by_coordinate]:
        compiled = torch.compile(form, dynamic=False)
        torch.testing.assert_close(compiled(*inputs), by_product(*inputs), atol=1e-4, rtol=1e-4)
        timed.append((seconds_per_call(lambda: compiled(*inputs), device), compiled))
    seconds, best = min(timed, key=lambda pair: pair[0])
    print(size, "compiled", seconds)
    if device == "cuda":
        print(size, "replayed", seconds_per_call(replayed(lambda: best(*inputs)), device))
    if batch * count <= 1 << 16:
        ticks = tick_seconds(best, *inputs)
        print(size, "tick_median", ticks[len(ticks) // 2])
        print(size, "tick_99", ticks[len(ticks) * 99 // 100])


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for name in sys.argv[2:]:
        measure(name, sys.argv[1])
