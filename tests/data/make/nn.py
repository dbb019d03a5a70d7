"""Writes tests/data/nn/answers.safetensors: small inputs of vk.nn's ops, with PyTorch's answers in float64."""
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch.nn.attention.bias import causal_lower_right

torch.manual_seed(0)
saved = {}


def given(name, *shape, step=1 / 8):
    """Multiples of a power of two, which every floating type holds exactly."""
    saved[name] = torch.randint(-16, 17, shape).double() * step
    return saved[name]


x, gain = given("x", 2, 3, 7), given("gain", 7)
weight, bias = given("weight", 10, 7, step=1 / 32), given("bias", 10)
saved["rms_norm"] = F.rms_norm(x, [7], gain, 0.25)
saved["gelu"] = F.gelu(F.linear(x, weight, bias))
saved["silu"] = F.silu(F.linear(x, weight, bias))
values, gates = F.linear(saved["rms_norm"], weight, bias).chunk(2, -1)
saved["swiglu"] = values * F.silu(gates)

q, k, v = given("q", 2, 3, 6, 8), given("k", 2, 5, 2, 8), given("v", 2, 5, 2, 8)
for name, options in {"grouped": {}, "scaled": {"scale": 0.2}, "causal": {"attn_mask": causal_lower_right(3, 5)}}.items():
    by_head = [t.transpose(1, 2) for t in (q, k, v)]
    saved[name] = F.scaled_dot_product_attention(*by_head, enable_gqa=True, **options).transpose(1, 2)

# A pair of channels is a complex number, and is turned by a product.
turn = torch.exp(1j * given("angles", 3, 4, step=1 / 2))[:, None]
turned = torch.complex(*q.chunk(2, -1)) * turn
saved["rotary"] = torch.cat([turned.real, turned.imag], -1)
saved["interleaved"] = torch.view_as_real(torch.view_as_complex(q.unflatten(-1, (4, 2))) * turn).flatten(-2)

save_file({name: t.contiguous() for name, t in saved.items()}, "tests/data/nn/answers.safetensors")
