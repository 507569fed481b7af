"""Context modes, trimming and scoring, against transformers."""

import math

import numpy as np
import pytest
import torch
from attention_rules import attending, band, top_keys, top_tiles, windowed
from outside import hidden_states, load_reference, save, seeded_model
from support import (
    LETTERS,
    contents,
    pooled,
    proteins,
    query,
    relative_error,
    residues,
    run,
    table,
    token_ids,
    vectors,
    write,
)

LONG = proteins([2100])["p0"]


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    model = seeded_model("esm2", 2, 64, 2)
    return model, save(model, tmp_path_factory.mktemp("seeded"))


def embed(folder, records, path, *flags, name="db"):
    source = write(folder / "in.fa", records)
    return run(
        "embed",
        source,
        "-o",
        name,
        "--model",
        folder,
        "--per-residue",
        "--pool=mean,cls,max",
        *path.flags,
        *flags,
        env=path.env,
    )


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--context local", band(511)),
        ("--top-keys 1400", top_tiles(1400)),
        ("--top-keys N/8 --trim exact", top_keys(263)),
    ],
)
def test_a_rule(flags, rule, seeded, path):
    model, folder = seeded
    embed(folder, {"long": LONG}, path, *flags.split())
    with attending(rule):
        expected = hidden_states(model.base_model, LONG)[-1][1:-1]
    # Rounding can tip a close call between two keys or tiles, so a few rows may differ.
    errors = [relative_error(*rows) for rows in zip(residues("db", 1, 2), expected, strict=True)]
    assert np.quantile(errors, 1 if "local" in flags else 0.5) <= 2 * path.limit
    assert relative_error(hidden_states(model.base_model, LONG)[-1][1:-1], expected) > 0.02


@pytest.mark.parametrize("context", ["auto", "windows"])
def test_windows(context, seeded, path):
    model, folder = seeded
    embed(folder, {"long": LONG}, path, "--context", context)
    rows, first = windowed(model.base_model, token_ids(LONG), context=context)
    assert relative_error(residues("db", 1, 2), rows) <= path.limit
    for pooling, vector in {"mean": rows.mean(0), "cls": first, "max": rows.max(0)}.items():
        assert relative_error(pooled("db", 1, 2, pooling), vector) <= 2 * path.limit


@pytest.mark.parametrize("flags", ["--context auto", "--context local", "--context windows", "--top-keys 64"])
def test_within_the_trained_length_nothing_changes_and_batches_change_no_bit(flags, seeded, path):
    records = proteins([5, 1022, 3000, 1023, 600, 1500])
    embed(seeded[1], records, path, "--context", "full", name="full")
    embed(seeded[1], records, path, *flags.split())
    embed(seeded[1], records, path, *flags.split(), "--batch-tokens", 1, name="alone")
    same = {name for (name, a), (_, b) in zip(vectors("db"), vectors("full"), strict=True) if a == b}
    assert same - {"p3"} == {"p0", "p1", "p4", *["p5"] * ("auto" in flags)}
    assert contents("db") == contents("alone")
    assert query("db", "SELECT sum(beyond_trained_length) FROM records") == [(3,)]


# Scoring


@torch.inference_mode()
def log_probabilities(model, letters, masked):
    ids = torch.tensor([token_ids(letters)])
    ids[0, [at + 1 for at in masked]] = 32
    return model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits[0, 1:-1].log_softmax(-1).numpy()


def ratio(row, old, new):
    return row[4 + LETTERS.index(new)] - row[4 + LETTERS.index(old)]


@pytest.mark.parametrize("family", ["esm2", "esm1b", "esmc", "published"])
@pytest.mark.parametrize("flags", ["", "--method wt-marginals", "--mask-every 7"])
def test_every_substitution(family, flags, device, published, tmp_path):
    folder = published("8m") if family == "published" else tmp_path / "model"
    model = load_reference(folder, head=True) if family == "published" else seeded_model(family, 2, 64, 2)
    if family != "published":
        save(model, folder)
    letters = proteins([30])["p0"]
    words = [write(tmp_path / "a.fa", {"a": letters}), "--model", folder, "--device", device, "--precision", "fp32"]
    scores = {row["mutation"]: float(row["score"]) for row in table(run("score", *words, *flags.split()).stdout)}
    assert len(scores) == 30 * 19
    for at, old in enumerate(letters):
        masked = [] if "wt" in flags else range(at % 7, 30, 7) if flags else [at]
        row = log_probabilities(model, letters, masked)[at]
        for new in set(LETTERS[:20]) - {old}:
            assert scores[f"{old}{at + 1}{new}"] == pytest.approx(ratio(row, old, new), abs=2e-3)


def test_pseudo_perplexity(published, device, tmp_path):
    records, model = proteins([12, 25]), load_reference(published("8m"), head=True)
    done = run(
        "score",
        write(tmp_path / "a.fa", records),
        "--model",
        published("8m"),
        "--device",
        device,
        "--method",
        "pseudo-perplexity",
    )
    assert [row["id"] for row in table(done.stdout)] == list(records)
    for row, letters in zip(table(done.stdout), records.values(), strict=True):
        losses = [
            -log_probabilities(model, letters, [at])[at, 4 + LETTERS.index(old)] for at, old in enumerate(letters)
        ]
        assert float(row["pseudo_perplexity"]) == pytest.approx(math.exp(np.mean(losses)), rel=3e-3)


@pytest.mark.parametrize("at", [0, 700, 1022, 2099])
@pytest.mark.parametrize("context", ["auto", "windows"])
def test_scoring_in_windows(context, at, seeded, device, tmp_path):
    model, folder = seeded
    ids = token_ids(LONG)
    ids[at + 1] = 32
    with torch.inference_mode():
        row = model.lm_head(torch.tensor(windowed(model.base_model, ids, context=context)[0][at]))
    words = [
        "--mutations",
        write(tmp_path / "m.txt", f"{LONG[at]}{at + 1}W"),
        "--context",
        context,
        "--precision",
        "fp32",
    ]
    [got] = table(
        run("score", write(tmp_path / "a.fa", {"a": LONG}), "--model", folder, "--device", device, *words).stdout
    )
    assert float(got["score"]) == pytest.approx(ratio(row, LONG[at], "W").item(), abs=2e-3)
