"""Writes tests/data/graph/head.safetensors: the network of docs/models.md, with PyTorch Geometric's answer."""
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch_geometric.nn import GATConv


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = GATConv(6, 5, heads=3), torch.nn.BatchNorm1d(15)
        self.conv2, self.bn2 = GATConv(15, 4, heads=2), torch.nn.BatchNorm1d(8)
        self.head = torch.nn.Linear(8, 3)

    def forward(self, x, edge_index):
        x = F.elu(self.bn1(self.conv1(x, edge_index)))
        x = F.elu(self.bn2(self.conv2(x, edge_index)))
        return self.head(x)


torch.manual_seed(0)
network, x, edge_index = Network(), torch.randn(20, 6), torch.randint(0, 20, (2, 70))
# A few steps of training move the norms' statistics and every bias off their defaults.
optimizer, labels = torch.optim.Adam(network.parameters(), lr=0.05), torch.randint(0, 3, (20,))
for _ in range(10):
    optimizer.zero_grad()
    F.cross_entropy(network(x, edge_index), labels).backward()
    optimizer.step()
with torch.no_grad():
    expected = network.eval()(x, edge_index)
state = {"model_state_dict." + name: t for name, t in network.state_dict().items()}
save_file({**state, "x": x, "edge_index": edge_index, "expected": expected}, "tests/data/graph/head.safetensors")
