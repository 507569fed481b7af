"""python read.py proteins.sqlite [LAYER [POOLING]]: one kind of embedding as a NumPy matrix.

The default is the database's last layer and its first pooling.
"""

import sqlite3
import sys

import numpy as np

database = sqlite3.connect(sys.argv[1])
settings = dict(database.execute("SELECT key, value FROM settings"))
layer = int(sys.argv[2] if len(sys.argv) > 2 else settings["layers"].split(",")[-1])
pooling = sys.argv[3] if len(sys.argv) > 3 else settings["pooling"].split(",")[0]
rows = database.execute(
    "SELECT id, vector FROM embeddings WHERE layer = ? AND pooling = ? ORDER BY ordinal", (layer, pooling)
).fetchall()
if not rows:
    sys.exit(f"{sys.argv[1]} has no {pooling} vectors of layer {layer}")
ids = [name for name, _ in rows]
matrix = np.stack([np.frombuffer(vector, "<f4") for _, vector in rows])
print(*matrix.shape, ids[0], f"{matrix[0, 0]:.6f}")
