"""Times the reading of inputs beside another build of fatseq, such as the last release's.

    python tests/bench/reading.py OTHER_FATSEQ

`check` only reads. `embed` also stores, with a model of random weights that has next to no work.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))
from scale import write_peptides  # noqa: E402
from support import DATA, FATSEQ, write, write_random_checkpoint, write_random_dna_checkpoint  # noqa: E402

ROUNDS = 9


def seconds(program: str, words: list[Any], folder: Path) -> float:
    (folder / "out").unlink(missing_ok=True)
    started = time.perf_counter()
    subprocess.run([program, *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - started


def main(folder: Path) -> None:
    packed = DATA / "protein/human_swissprot_2021.fasta.gz"
    human = gzip.decompress(packed.read_bytes())
    genome = gzip.decompress((DATA / "dna/c_diphtheriae_NCTC11397.fna.gz").read_bytes())
    protein = ["--model", write_random_checkpoint(folder / "protein", layers=1)]
    dna = ["--model", write_random_dna_checkpoint(folder / "dna"), "--window", 1000]
    storing = ["-o", folder / "out", "--layers", 0, "--device=cpu", *protein]
    works = {
        "The human proteome, gzip": ["check", packed, *protein],
        "Four copies, plain": ["check", write(folder / "plain", 4 * human), *protein],
        "Four copies, in lower case": ["check", write(folder / "lower", 4 * human.lower()), *protein],
        "Four copies, gzip": ["check", write(folder / "packed", gzip.compress(4 * human, 6)), *protein],
        "50 million bases in windows": ["check", write(folder / "genome", 20 * genome), *dna],
        "A million peptides": ["check", write_peptides(folder / "peptides", 1000000), *protein],
        "100,000 peptides, embedded": ["embed", write_peptides(folder / "fewer", 100000), *storing],
    }
    print("| Input | This build | The other | Ratio |\n|---|---|---|---|")
    for name, words in works.items():
        rounds = [[seconds(program, words, folder) for program in (FATSEQ, sys.argv[1])] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
