"""Writes one cloud in PCD's three encodings into tests/data/pose/, with pypcd4."""
import numpy as np
from pypcd4 import Encoding, PointCloud

steps = np.arange(40)
columns = {"intensity": (steps % 3).astype("u1"), "z": np.full(40, 0.5, "f4"), "x": steps.astype("f4"),
           "y": (-steps / 4).astype("f4"), "ring": (steps - 20).astype("i2"), "time": steps / 8}
cloud = PointCloud.from_points(list(columns.values()), list(columns), [column.dtype for column in columns.values()])
for encoding in Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED:
    cloud.save(f"tests/data/pose/{encoding.value}.pcd", encoding)
