"""Measures the quality of search, and the speed of the commands that read a database.

    python tests/bench/search.py quality DB    # DB is SCOP40, embedded; MMseqs2 runs beside it
    python tests/bench/search.py speed         # a million 320-wide vectors of a model with random weights

A query's top hit outside its own family is right if it is in the same superfamily. Only queries that have such a
relative count, and one without any hit is wrong.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from scale import measure, write_peptides  # noqa: E402
from support import DATA, FATSEQ, read_fasta, run, write, write_random_checkpoint  # noqa: E402

NUMPY = """
import sys, numpy as np
targets, queries = np.load(sys.argv[1]), np.load(sys.argv[2])
mean, deviation = targets.mean(0), targets.std(0)
for x in targets, queries:
    x -= mean; x /= deviation; x /= np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
for block in np.array_split(queries, 4):
    scores = block @ targets.T
    best = np.argpartition(scores, -10, axis=1)[:, -10:]
"""


def family(name: str) -> str:
    return name.split("/")[1]


def superfamily(name: str) -> str:
    return family(name).rsplit(".", 1)[0]


def quality(folder: Path) -> None:
    records = dict(read_fasta(DATA / "homology/scop40_sccs.fa.gz"))
    families, superfamilies = Counter(map(family, records)), Counter(map(superfamily, records))
    answerable = [name for name in records if superfamilies[superfamily(name)] > families[family(name)]]

    def judge(method: str, lines: Iterable[str]) -> None:
        top: dict[str, str] = {}
        for query, target, *_ in (line.split("\t", 2) for line in lines):
            if "/" in query and family(query) != family(target):
                top.setdefault(query, superfamily(target))
        print(
            f"| {method} | {sum(top.get(name) == superfamily(name) for name in answerable) / len(answerable):.1%} |",
            flush=True,
        )

    print(f"| Method | Top-1 accuracy on {len(answerable):,} queries |\n|---|---|")
    for metric in ("cosine", "centred", "standardised"):
        judge(
            metric,
            run(
                "search", sys.argv[2], sys.argv[2], "--metric", metric, "-k", max(families.values()) + 1
            ).stdout.splitlines(),
        )
    source = write(folder / "scop.fa", records)
    subprocess.run(
        [
            "mmseqs",
            "easy-search",
            source,
            source,
            folder / "hits",
            folder / "tmp",
            "-s",
            "7.5",
            "-e",
            "10000",
            "-v",
            "0",
        ],
        check=True,
    )
    judge("MMseqs2, -s 7.5 -e 10000", (folder / "hits").read_text().splitlines())


def speed(folder: Path) -> None:
    flags = ["--model", write_random_checkpoint(folder / "model", 1, 320, 20), "--layers", 0, "--device", "cpu"]
    targets, queries = folder / "targets", folder / "queries"
    for path, count in ((targets, 10**6), (queries, 1000)):
        run("embed", write_peptides(path.with_suffix(".fa"), count, count), "-o", path, *flags)
    commands = {
        "export": [FATSEQ, "export", targets, "-o", f"{targets}.npy"],
        "export the queries": [FATSEQ, "export", queries, "-o", f"{queries}.npy"],
        "search": [FATSEQ, "search", targets, queries.with_suffix(".fa"), "--device", "cpu"],
        "NumPy": [sys.executable, "-c", NUMPY, f"{targets}.npy", f"{queries}.npy"],
        "report": [FATSEQ, "report", targets, "-o", folder / "report.html"],
    }
    for name, command in commands.items():
        print("{}: {:.1f} s, {:.0f} MiB".format(name, *measure(*command)), flush=True)
    print(f"the report has {(folder / 'report.html').stat().st_size / 2**20:.1f} MiB")
    times = []
    for name, _ in read_fasta(targets.with_suffix(".fa"))[::50000]:
        started = time.perf_counter()
        run("get", targets, name)
        times.append(time.perf_counter() - started)
    print(f"get: {1e3 * statistics.median(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"quality": quality, "speed": speed}[sys.argv[1]](Path(scratch))
