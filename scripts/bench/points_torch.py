"""The PyTorch side of points.lua: points_torch.py DEVICE CLOUD.npy SAMPLES K RADIUS prints `case name number`.

It leaves the compiled loop's samples, counted from 1, in CLOUD.npy's place.
"""
import sys

import numpy
import torch

from support.wall_clock import replayed, report


def step(points, gaps, last):
    gaps = torch.minimum(gaps, (points - points[last]).square().sum(-1))
    return gaps, gaps.argmax(0, keepdim=True)


def farthest(step, points, samples):
    gaps = torch.full_like(points[:, 0], torch.inf)
    order = [torch.zeros(1, dtype=torch.int64, device=points.device)]
    while len(order) < samples:
        gaps, last = step(points, gaps, order[-1])
        order.append(last)
    return torch.cat(order)


def knn(points, queries, k):
    return torch.cdist(queries, points).topk(k, largest=False)


def ball_query(points, queries, radius, most):
    places = torch.arange(len(points), device=points.device, dtype=torch.int32)
    first = torch.where(torch.cdist(queries, points) < radius, places, len(points)).topk(most, largest=False).values
    return torch.where(first < len(points), first, first[:, :1])


def prepare(device, path, samples, k, radius):
    points, samples, k = torch.from_numpy(numpy.load(path)).to(device), int(samples), int(k)
    compiled = torch.compile(step, dynamic=False)
    order = farthest(compiled, points, samples)
    numpy.save(path, order.cpu().numpy() + 1)
    centres = points[order]
    calls = [
        ("farthest", "eager", lambda: farthest(step, points, samples)),
        ("farthest", "compiled", lambda: farthest(compiled, points, samples)),
        ("knn", "eager", lambda: knn(points, centres, k)),
        ("knn_all", "eager", lambda: knn(points, points, k + 1)),
        ("ball_query", "eager", lambda: ball_query(points, centres, float(radius), k)),
    ]
    return calls + ([("farthest", "replayed", replayed(calls[1][2]))] if device == "cuda" else [])


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    report(prepare(*sys.argv[1:]), sys.argv[1])
