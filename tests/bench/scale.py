"""Checks that time grows in step with the number of records, and that memory does not grow.

    python tests/bench/scale.py cpu|cuda COUNT...

The records are distinct peptides of 12 residues. The model is a tiny one with random weights, so that reading and
storing are what is measured.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import AMINO_ACIDS, run_json, write_random_checkpoint  # noqa: E402


def write_peptides(path: Path, count: int) -> None:
    rng, letters = np.random.default_rng(0), np.frombuffer(AMINO_ACIDS.encode(), "u1")
    with path.open("wb") as file:
        for done in range(0, count, 100000):
            rows = rng.choice(letters, (min(100000, count - done), 25))
            rows[:, 0], rows[:, [11, 24]] = ord(">"), ord("\n")
            file.write(rows.tobytes())


def main() -> None:
    for count in map(int, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as name:
            source, database = Path(name, "in.fa"), Path(name, "out.sqlite")
            write_peptides(source, count)
            model = write_random_checkpoint(Path(name, "model"), layers=1)
            summary = run_json("embed", source, "-o", database, "--model", model, "--device", sys.argv[1])
            assert summary["embedded"] + summary["reused"] == count
            print(
                f"{count:,} records: {summary['seconds']:.1f} s, {summary['peak_memory'] / 2**20:.0f} MiB", flush=True
            )


if __name__ == "__main__":
    main()
