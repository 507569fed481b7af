"""python read.py proteins.sqlite: the embeddings as a NumPy matrix."""

import sqlite3
import sys

import numpy as np

rows = sqlite3.connect(sys.argv[1]).execute("SELECT id, vector FROM embeddings ORDER BY ordinal").fetchall()
ids = [name for name, _ in rows]
matrix = np.stack([np.frombuffer(vector, "<f4") for _, vector in rows])
print(*matrix.shape, ids[0], f"{matrix[0, 0]:.6f}")
