"""Checks that time grows in step with the number of records, and that memory does not grow.

    python tests/bench/scale.py PART COUNT...

The records are distinct peptides of 12 residues, and the models have random weights and next to no work, so that
reading and storing are what is measured. `shards` plans 16 shards, embeds them as 320-wide vectors and merges them.
`plan` only plans, and its records have 300 residues. `chromosome` embeds one record of COUNT bases, all on one line,
in windows. The other parts grow something else to COUNT: `inputs` the files, `ranges` the windows among which 100
ranges are looked up, `rows` the residues among which 1,000 are, `unindexed` the records of an incomplete database among
which 100 ids are, `many-shards` the shards of 200 records each, and `local` the residues under --context local.
`per-residue` stores the rows of COUNT proteins, beside dd for as many bytes.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import (
    AMINO_ACIDS,
    FATSEQ,
    has_gpu,
    proteins,
    query,
    run,
    run_json,
    write,
    write_random_checkpoint,
    write_random_dna_checkpoint,
)  # noqa: E402

SHARDS = 16
WINDOW = 1000


def write_peptides(path: Path, count: int, seed: int = 0, length: int = 12) -> Path:
    rng, letters = np.random.default_rng(seed), np.frombuffer(AMINO_ACIDS.encode(), "u1")
    with path.open("wb") as file:
        for done in range(0, count, 100000):
            rows = rng.choice(letters, (min(100000, count - done), length + 13))
            rows[:, 0], rows[:, [11, -1]] = ord(">"), ord("\n")
            file.write(rows.tobytes())
    return path


def measure(*command: Any) -> tuple[float, float]:
    """Wall seconds and peak MiB, from GNU time, since a child of this process would start with its memory."""
    done = subprocess.run(["time", "-f", "%e %M", *map(str, command)], check=True, capture_output=True, text=True)
    seconds, kibibytes = done.stderr.split()[-2:]
    return float(seconds), int(kibibytes) / 1024


def show(step: str, count: int, seconds: float, mebibytes: float) -> None:
    print(f"{step}, {count:,}: {seconds:.2f} s, {count / seconds:,.0f} a second, {mebibytes:.0f} MiB", flush=True)


def embed(folder: Path, count: int) -> None:
    source = write_peptides(folder / "in.fa", count)
    model = write_random_checkpoint(folder / "model", layers=1)
    summary = run_json("embed", source, "-o", folder / "out", "--model", model, "--device", "cpu")
    assert summary["embedded"] + summary["reused"] == count
    show("embed", count, summary["seconds"], summary["peak_memory"] / 2**20)


def chromosome(folder: Path, bases: int) -> None:
    source, model = folder / "in.fa", write_random_dna_checkpoint(folder / "model")
    letters = np.frombuffer(b"ACGT", "u1")[np.random.default_rng(0).integers(4, size=bases, dtype="u1")]
    source.write_bytes(b">chromosome\n" + letters.tobytes() + b"\n")
    windows, flags = math.ceil(bases / WINDOW), ["--model", model, "--window", WINDOW, "--device=cpu"]
    show("windows", windows, *measure(FATSEQ, "embed", source, "-o", folder / "out", *flags))
    assert query(folder / "out", "SELECT count(*), max(stop) FROM embeddings") == [(windows, bases)]


def plan(folder: Path, count: int, length: int = 300, tasks: int = SHARDS) -> list[Any]:
    """Runs the job's own command, without Slurm. Gives the options for the tasks."""
    source = write_peptides(folder / "in.fa", count, length=length)
    database, flags = folder / "out", ["--model", write_random_checkpoint(folder / "model", 1, 320, 20), "--layers", 0]
    (folder / "out.shards").mkdir()
    job = {
        "shards": tasks,
        "throttle": 0,
        "merge_minutes": 0,
        "merges": True,
        "plans_in_job": True,
        "cancelled": False,
    }
    (folder / "out.shards/job.json").write_text(json.dumps(job | {"task_options": [], "side_options": [], "jobs": []}))
    show("plan", count, *measure(FATSEQ, "slurm", "plan", database, source, *flags))
    return flags


def shards(folder: Path, count: int, tasks: int = SHARDS) -> None:
    database, flags = folder / "out", plan(folder, count, 12, tasks)

    def task(shard: int) -> None:
        run("slurm", "task", database, *flags, "--device=cpu", "--threads=1", env={"SLURM_ARRAY_TASK_ID": shard})

    list(ThreadPoolExecutor(os.cpu_count()).map(task, range(tasks)))
    os.sync()
    show("merge", count, *measure(FATSEQ, "slurm", "merge", database))
    print(f"{database.stat().st_size / count:.0f} bytes a record")


def small_model(folder: Path) -> list[Any]:
    return ["--model", write_random_checkpoint(folder / "model", layers=1), "--device=cpu"]


def inputs(folder: Path, count: int) -> None:
    files, flags = [write_peptides(folder / f"{i}.fa", 2, i) for i in range(count)], small_model(folder)
    for step in ("input files", "the same again"):
        show(step, count, *measure(FATSEQ, "embed", *files, "-o", folder / "out", *flags))


def look_up(step: str, folder: Path, count: int, names: list[str], *flags: str) -> None:
    ids = write(folder / "ids", "\n".join(names))
    show(step, count, *measure(FATSEQ, "export", folder / "out", "-o", folder / "x.npy", "--ids", ids, *flags))


def ranges(folder: Path, count: int) -> None:
    source = write(folder / "in.fa", proteins([10 * count]))
    run("embed", source, "-o", folder / "out", "--window", 10, *small_model(folder))
    look_up("100 ranges of windows", folder, count, [f"p0:{at}-{at + 30}" for at in range(1, 10 * count, count // 10)])


def rows(folder: Path, count: int) -> None:
    source = write(folder / "in.fa", proteins([count]))
    run("embed", source, "-o", folder / "out", "--per-residue", *small_model(folder))
    names = [f"p0:{at}-{at + 9}" for at in range(1, count, count // 1000)]
    look_up("1,000 ranges of rows", folder, count, names, "--per-residue")


def unindexed(folder: Path, count: int) -> None:
    source = write(folder / "in.fq", "".join(f"@p{i}\nMKLVEF\n+\nIIIIII\n" for i in range(count)) + "@cut\nMK")
    run("embed", source, "-o", folder / "out", *small_model(folder), status=3)
    names = [f"p{i} and a description" for i in range(0, count, count // 100)]
    look_up("100 ids without an index", folder, count, names, "--allow-incomplete")


def many_shards(folder: Path, count: int) -> None:
    shards(folder, 200 * count, count)


def local(folder: Path, count: int) -> None:
    source = write(folder / "in.fa", proteins([count]))
    show(
        "local", count, *measure(FATSEQ, "embed", source, "-o", folder / "out", "--context=local", *small_model(folder))
    )


def per_residue(folder: Path, count: int) -> None:
    """The rows are those before the first layer, so that the model takes next to no time, unless there is a GPU."""
    source = write_peptides(folder / "in.fa", count, length=560)
    model = write_random_checkpoint(folder / "model", 6, 320, 20)
    words = ["embed", source, "-o", folder / "out", "--model", model, "--per-residue", "--layers", 6 * has_gpu()]
    for flags in [[], ["--no-wal"]] * 3:
        summary = run_json(*words, *flags)
        mebibytes = (folder / "out").stat().st_size >> 20
        (folder / "out").unlink()
        os.sync()
        disk, _ = measure("dd", "if=/dev/zero", f"of={folder / 'out'}", "bs=1M", f"count={mebibytes}", "conv=fsync")
        (folder / "out").unlink()
        os.sync()
        whole, alone = summary["seconds"], summary["model_seconds"]
        print(f"{mebibytes:,} MiB", *flags, end=": ")
        print(f"{whole:.2f} s, the model {alone:.2f} s, dd {disk:.2f} s,", end=" ")
        print(f"a ratio of {whole / max(disk, alone):.2f}", flush=True)


def main() -> None:
    parts: list[Any] = [
        embed,
        shards,
        plan,
        chromosome,
        inputs,
        ranges,
        rows,
        unindexed,
        many_shards,
        local,
        per_residue,
    ]
    modes: dict[str, Any] = {part.__name__.replace("_", "-"): part for part in parts}
    for count in map(int, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as name:
            modes[sys.argv[1]](Path(name), count)


if __name__ == "__main__":
    main()
