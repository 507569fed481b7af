"""Measures whether a domain is still recognised inside a long chain, and prints a Markdown table.

    python tests/bench/chains.py [--size 8m] [--lengths 1200,2000] [--contexts full,windows] [--domains N] [--json FILE]

SCOP40 domains are joined into chains. Each domain's mean row is searched against the domains of other families, each
embedded alone. The figure is how often the best hit is in its superfamily. Rows pass through TMPDIR: 4 GB for each job
with esm2-650m.
"""

import argparse
import functools
import json
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from report import table  # noqa: E402
from support import DATA, query, read_fasta, real_model, run, write  # noqa: E402


def make_chains(domains: list[str], length: int) -> list[list[str]]:
    """Each has exactly `length` residues. Its last piece only fills it up, and is not judged."""
    chains: list[list[str]] = [[]]
    for letters in domains:
        if sum(map(len, chains[-1])) + len(letters) > length:
            chains.append([])
        chains[-1].append(letters)
    filler = "".join(reversed(domains))
    starts = random.Random(2).choices(range(len(filler) - length), k=len(chains))
    return [[*chain, filler[at : at + length - sum(map(len, chain))]] for chain, at in zip(chains, starts, strict=True)]


def embed(model: Path, sequences: list[str], folder: str, *flags: Any) -> Path:
    source = write(Path(folder, "in.fa"), {f"s{i}": letters for i, letters in enumerate(sequences)})
    run("embed", source, "-o", Path(folder, "db"), "--model", model, *flags)
    return Path(folder, "db")


def means_in_chains(model: Path, domains: list[str], case: tuple[str, int]) -> np.ndarray:
    chains, means = make_chains(domains, case[1]), []
    with tempfile.TemporaryDirectory() as folder:
        database = embed(model, ["".join(chain) for chain in chains], folder, "--per-residue", "--context", case[0])
        for ordinal, chain in enumerate(chains, 1):
            chunks = query(database, "SELECT matrix FROM residue_embeddings WHERE ordinal = ? ORDER BY start", ordinal)
            rows = np.frombuffer(b"".join(matrix for (matrix,) in chunks), "<f4").reshape(case[1], -1)
            means += [part.mean(0) for part in np.split(rows, np.cumsum([len(piece) for piece in chain[:-1]]))[:-1]]
    return np.stack(means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="8m")
    parser.add_argument("--lengths", type=lambda text: [*map(int, text.split(","))], default=[10000])
    parser.add_argument("--contexts", type=lambda text: text.split(","), default=["auto", "windows", "local", "full"])
    parser.add_argument("--domains", type=int, default=4000)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    model = real_model(arguments.size)

    headers, domains = zip(*read_fasta(DATA / "homology/scop40_sccs.fa.gz"), strict=True)
    labels = [header.split("/")[1] for header in headers]
    family, superfamily = (
        np.unique([".".join(label.split(".")[:parts]) for label in labels], return_inverse=True)[1] for parts in (4, 3)
    )
    able = [
        i
        for i, letters in enumerate(domains)
        if len(letters) <= 1000 and ((superfamily == superfamily[i]) & (family != family[i])).any()
    ]
    picked = random.Random(1).sample(able, arguments.domains)
    with tempfile.TemporaryDirectory() as folder:
        found = query(embed(model, list(domains), folder), "SELECT vector FROM embeddings ORDER BY ordinal")
    alone = np.stack([np.frombuffer(vector, "<f4") for (vector,) in found])

    def unit(vectors: np.ndarray) -> np.ndarray:
        standardised = (vectors - alone.mean(0)) / alone.std(0)
        return standardised / np.linalg.norm(standardised, axis=1, keepdims=True)

    def recognised(vectors: np.ndarray) -> float:
        scores = np.where(family[picked, None] == family, -2, unit(vectors) @ unit(alone).T)
        return 100 * float((superfamily[scores.argmax(1)] == superfamily[picked]).mean())

    cases = [(context, length) for context in arguments.contexts for length in arguments.lengths]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        means = list(pool.map(functools.partial(means_in_chains, model, [domains[i] for i in picked]), cases))
    rows = [
        {"context": context, "length": length, "percent": recognised(vectors)}
        for (context, length), vectors in zip(cases, means, strict=True)
    ]
    title = f"Domains recognised with esm2-{arguments.size}, in percent; alone, {recognised(alone[picked]):.1f}"
    table(title, rows, "{context}", "length", "{percent:.1f}")
    if arguments.json:
        arguments.json.write_text(json.dumps({"size": arguments.size, "chains": rows}))


if __name__ == "__main__":
    main()
