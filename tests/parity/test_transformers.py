"""The numerics table: fatseq against transformers in fp32, one sequence at a time."""

import functools

import pytest
import torch
from outside import hidden_states, load_reference, write_seeded_checkpoint
from support import ROOT, SHAPES, cosine, pooled, proteins, read_fasta, relative_error, residues, run, write
from transformers import EsmForMaskedLM, EsmModel

EXAMPLES = [letters for _, letters in read_fasta(ROOT / "examples/proteins.fasta")]


@functools.lru_cache(maxsize=1)
def expected_states(folder, sequences):
    model = load_reference(folder, device="cuda" if torch.cuda.is_available() else "cpu")
    return [hidden_states(model, letters) for letters in sequences]


def compare(folder, sequences, path, tmp_path, layers="all"):
    source = write(tmp_path / "in.fa", {f"s{i}": letters for i, letters in enumerate(sequences)})
    flags = ["--layers", layers, "--pool", "mean,cls,max", "--per-residue", "--context", "full", *path.flags]
    run("embed", source, "--model", folder, *flags, env=path.env)
    worst = {}
    for ordinal, states in enumerate(expected_states(folder, tuple(sequences)), 1):
        is_long = len(states[0]) > 1024
        limit = max(path.limit, 1e-3 * is_long)
        for layer in range(len(states)) if layers == "all" else [len(states) - 1]:
            rows = states[layer][1:-1]
            got = residues("in.sqlite", ordinal, layer)
            assert got.shape == rows.shape
            assert relative_error(got, rows) <= limit
            for pooling, vector in {"mean": rows.mean(0, "f8"), "cls": states[layer][0], "max": rows.max(0)}.items():
                assert cosine(pooled("in.sqlite", ordinal, layer, pooling), vector) >= 0.9999
                assert relative_error(pooled("in.sqlite", ordinal, layer, pooling), vector) <= 2 * limit
        kind = "long" if is_long else "short"
        worst[kind] = max(worst.get(kind, 0), relative_error(got, rows))
    print(f"\n{folder.name[:12]} {path.name}: worst last-layer error", {kind: f"{e:.1e}" for kind, e in worst.items()})


@pytest.mark.parametrize("size", SHAPES)
def test_published_weights_on_short_proteins(size, path, published, tmp_path):
    short = [letters for letters in EXAMPLES if len(letters) < 1000]
    compare(published(size), [*short, "M", "ACXBUZO", proteins([1022])["p0"]], path, tmp_path)


def test_published_weights_past_ten_thousand_residues(path, published, tmp_path):
    longest = max(EXAMPLES, key=len)
    assert len(longest) > 10000
    compare(published("8m"), [longest], path, tmp_path, "last")


def test_titin(gpu, path, published, data, tmp_path):
    [(_, titin)] = read_fasta(data / "protein/titin_human_Q8WZ42.fasta")
    compare(published("8m"), [titin], path, tmp_path, "last")


@pytest.mark.parametrize(
    ("head_size", "dtype", "kind"),
    [
        (16, torch.float32, EsmModel),
        (24, torch.float16, EsmForMaskedLM),
        (32, torch.bfloat16, EsmForMaskedLM),
        (48, torch.float32, EsmForMaskedLM),
        (64, torch.float32, EsmForMaskedLM),
        (128, torch.float32, EsmForMaskedLM),
    ],
)
def test_seeded_checkpoints_written_by_transformers(head_size, dtype, kind, path, tmp_path):
    folder = write_seeded_checkpoint(tmp_path / "seeded", 2, 4 * head_size, 4, dtype, kind)
    compare(folder, list(proteins([5, 200, 1500]).values()), path, tmp_path)
