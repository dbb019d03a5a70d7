"""Writes tests/data/vision/ops.json: arguments of the vision and points ops, with PyTorch's answers in float64."""
import json

import torch
import torch.nn.functional as F

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
cases = {}


def draw(*shape):
    """Eighths, which every floating type holds. Points on such a grid also have many equal distances."""
    return torch.randint(-16, 17, shape) / 8


def plain(value):
    return {"values": value.tolist()} if isinstance(value, torch.Tensor) else value


def add(op, arguments, *answers):
    case = {"arguments": [plain(value) for value in arguments], "answers": [t.tolist() for t in answers]}
    cases.setdefault(op, []).append(case)


def conv(x, weight, biased, **options):
    op, bias = f"conv{weight.dim() - 2}d", draw(len(weight)) if biased else None
    add("nn." + op, [x, weight, bias, options], getattr(F, op)(x, weight, bias, **options))


conv(draw(2, 3, 7), draw(2, 3, 3), True)
conv(draw(4, 11), draw(6, 2, 3), False, stride=2, padding=3, dilation=2, groups=2)
conv(draw(1, 3, 6), draw(3, 1, 4), True, padding="same", groups=3)
conv(draw(2, 2, 4, 5), draw(3, 2, 3, 2), True, padding="valid")
conv(draw(1, 4, 7, 6), draw(4, 2, 2, 3), False, stride=[2, 1], padding=[1, 2], dilation=[3, 2], groups=2)
conv(draw(2, 3, 5, 4), draw(6, 1, 3, 3), True, stride=2, padding=1, groups=3)
conv(draw(2, 3, 4), draw(2, 2, 2, 4), True, padding="same")
conv(draw(2, 5, 2, 3), draw(2, 5, 1, 1), False)

for op, own in ("max_pool", {"dilation": 2}), ("avg_pool", {"count_include_pad": False}):
    for rank, shape, size, options in [
            (1, (2, 2, 7), 2, {}), (1, (2, 8), 3, {"stride": 2, "padding": 1, "ceil_mode": True, **own}),
            (2, (2, 2, 5, 6), 2, {}), (2, (2, 6, 5), [3, 2], {"stride": 2, "padding": 1, "ceil_mode": True}),
            (2, (1, 2, 7, 6), 3, {"stride": [2, 1], "padding": [1, 0], **own})]:
        x = draw(*shape)
        add(f"nn.{op}{rank}d", [x, size, options], getattr(F, f"{op}{rank}d")(x, size, **options))

for shape, groups, gain, shift, options in [((2, 4, 2, 3), 2, draw(4), draw(4), {}), ((3, 6), 2, None, None, {}),
                                            ((1, 3, 5), 3, None, draw(3), {"eps": 0.5})]:
    x = draw(*shape)
    add("nn.group_norm", [x, groups, gain, shift, options], F.group_norm(x, groups, gain, shift, **options))

for mode in "nearest", "nearest-exact", "area", "bilinear", "bicubic":
    for options in [{}, {"antialias": True}, {"align_corners": True}] if mode.startswith("bi") else [{}]:
        for x, sizes in (draw(2, 11, 3), [3, 7]), (draw(1, 2, 5), [1, 4]):
            add("nn.resize", [x, sizes, mode, options], F.interpolate(x[None], sizes, mode=mode, **options)[0])
x = draw(2, 1, 5)
add("nn.resize", [x, [8], "bilinear"], F.interpolate(x, [8], mode="linear"))


def squared_distances(queries, points):
    return (queries[..., None, :] - points[..., None, :, :]).square().sum(-1)


def farthest(points, samples, start=0):
    order, gaps = [start], torch.full((len(points),), torch.inf, dtype=points.dtype)
    while len(order) < samples:
        gaps = torch.minimum(gaps, (points - points[order[-1]]).square().sum(-1))
        order.append(gaps.argmax().item())
    return torch.tensor(order) + 1


clouds, cloud = draw(2, 20, 3), draw(12, 2)
add("points.farthest", [clouds, 8], torch.stack([farthest(points, 8) for points in clouds]))
add("points.farthest", [cloud, 5, {"start": 4}], farthest(cloud, 5, 3))

for points, queries in (clouds, draw(2, 4, 3)), (cloud, None):
    squared = squared_distances(points if queries is None else queries, points)
    if queries is None:
        squared.fill_diagonal_(torch.inf)
    least, nearest = squared.sort(dim=-1, stable=True)
    add("points.knn", [points, queries, 3], nearest[..., :3] + 1, least[..., :3].sqrt())
    outside, first = (squared >= 1.25**2).sort(dim=-1, stable=True)
    found = ~outside[..., :3]
    add("points.ball_query", [points, queries, 1.25, 3], torch.where(found, first[..., :3], first[..., :1]) + 1, found)

with open("tests/data/vision/ops.json", "w") as file:
    json.dump(cases, file, separators=(",", ":"))
    file.write("\n")

# A cloud of a real size, in float32, which the test makes again from the same integers.
numbers = torch.arange(1, 3 * 16384 + 1)
large = ((numbers * numbers * 7919 + numbers * 104729) % 1000003).float().reshape(-1, 3) / 1000003
with open("tests/data/vision/farthest.txt", "w") as file:
    print(*farthest(large, 1024).tolist(), file=file)
