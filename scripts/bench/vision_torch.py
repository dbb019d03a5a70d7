"""The PyTorch side of vision.lua: vision_torch.py DEVICE DTYPE prints lines of `case name seconds`."""
import sys

import timm
import torch
import torch._inductor.config
import torch.nn.functional as F

from support.wall_clock import replayed, report

LAYOUTS = {"first": torch.contiguous_format, "last": torch.channels_last}


def resnet(place):
    """Freezing lets the compiler fold the batch norms into the filters, as our example does."""
    torch._inductor.config.freezing = True
    calls = []
    for layout in LAYOUTS.values():
        model = timm.create_model("resnet18").eval().to(**place, memory_format=layout)
        image = torch.randn(1, 3, 224, 224).to(**place, memory_format=layout)
        calls.append(("resnet18", "eager", lambda model=model, image=image: model(image)))
    compiled = torch.compile(model, dynamic=False)
    compiled(image)
    calls.append(("resnet18", "compiled", lambda: compiled(image)))
    if place["device"] == "cuda":
        calls += [("resnet18", "replayed", replayed(call)) for _, _, call in calls]
        graphed = torch.compile(model, dynamic=False, mode="reduce-overhead")
        for _ in range(3):
            graphed(image)
        calls.append(("resnet18", "compiled", lambda: graphed(image)))
    return calls


def layers(place, name, layout):
    def draw(*shape):
        return torch.randn(shape).to(**place, memory_format=layout)

    x, dense, depthwise = draw(32, 64, 56, 56), draw(64, 64, 3, 3), draw(64, 1, 7, 7)
    bias = torch.randn(64, **place)
    return [
        ("dense_" + name, "eager", lambda: F.conv2d(x, dense, bias, padding=1)),
        ("depthwise_" + name, "eager", lambda: F.conv2d(x, depthwise, bias, padding=3, groups=64)),
        ("pool_" + name, "eager", lambda: F.max_pool2d(x, 3, 2, 1)),
    ]


def prepare(device, dtype):
    torch.backends.cudnn.benchmark = True
    place = {"device": device, "dtype": getattr(torch, dtype)}
    return resnet(place) + [call for name, layout in LAYOUTS.items() for call in layers(place, name, layout)]


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    report(prepare(*sys.argv[1:]), sys.argv[1])
