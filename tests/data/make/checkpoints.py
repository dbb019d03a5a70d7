"""Writes the checkpoints with other objects, and PyTorch Geometric's data, in tests/data/files/."""
import argparse
import collections
import datetime
import pathlib

import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset

FOLDER = "tests/data/files/"

weight = torch.arange(6.0).reshape(2, 3)
others = {
    "best": np.float64(0.5), "curve": np.arange(3), "args": argparse.Namespace(lr=0.1, out=pathlib.PurePosixPath("a")),
    "device": torch.device("cpu"), "dtype": torch.float16, "seen": {1, 2}, "fixed": frozenset({3}),
    "day": datetime.date(2024, 1, 2), "loss": torch.nn.CrossEntropyLoss(torch.ones(2)), "by_pair": {(0, 1): 2},
    "history": collections.defaultdict(list, loss=[1.0]),
}
for protocol in 2, 4:
    torch.save({"weight": weight, "epoch": 3, **others}, f"{FOLDER}objects{protocol}.pt", pickle_protocol=protocol)
torch.save({"weight": weight, "adjacency": weight.to_sparse()}, FOLDER + "sparse.pt")

data = Data(x=weight, edge_index=torch.tensor([[0], [1]]))
torch.save(data, FOLDER + "pyg-data.pt")
InMemoryDataset.save([data, data], FOLDER + "pyg-two-graphs.pt")
