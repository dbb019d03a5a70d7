"""Writes tests/data/graph/linear_head.npy: PyTorch Geometric's result for tests/data/awkward/k_head.pt."""
import numpy as np
import torch
from torch_geometric.nn import GATConv

weights, data = torch.load("tests/data/awkward/k_head.pt"), torch.load("tests/data/awkward/data.pt")
x = data["x"]
for name in "conv1.", "conv2.":
    _, heads, width = weights[name + "att_src"].shape
    conv = GATConv(x.shape[1], width, heads, concat=len(weights[name + "bias"]) == heads * width)
    conv.load_state_dict({key[len(name):]: value for key, value in weights.items() if key.startswith(name)})
    x = torch.nn.functional.elu(conv(x, data["edge_index"]))
np.save("tests/data/graph/linear_head.npy", (x @ weights["fc.weight"].T + weights["fc.bias"]).detach().numpy())
