"""Values that other people published for the real weights."""

import numpy as np
import pytest
from safetensors.torch import load_file
from support import LETTERS, SHAPES, pooled, relative_error, residues, run, write


def embed(source, folder, device):
    run("embed", source, "-o", "out.sqlite", "--model", folder, "--device", device, "--precision", "fp32",
        "--pool", "mean,cls", "--per-residue")  # fmt: skip


def test_the_slice_that_transformers_checks(device, published, tmp_path):
    embed(write(tmp_path / "a.fa", {"a": "GLDALQITV"}), published("8m"), device)
    got = [pooled("out.sqlite", 1, 6, "cls")[:3], *residues("out.sqlite", 1, 6)[:2, :3]]
    expected = [[0.1444, 0.5413, 0.3248], [0.3034, 0.0053, 0.3108], [0.3228, -0.2499, 0.3415]]
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_mean_embeddings_from_fair_esm(device, published, data):
    embed(data / "reference/esm2_t6_8M_app.fasta", published("8m"), device)
    expected = np.loadtxt(data / "reference/esm2_t6_8M_app_mean.csv.gz", delimiter=",", skiprows=1)[:, 1:]
    assert len(expected) == 92
    assert max(relative_error(pooled("out.sqlite", i, 6), row) for i, row in enumerate(expected, 1)) < 1e-4


@pytest.mark.parametrize("size", SHAPES)
def test_hidden_states_from_fastplms(size, device, published, data, tmp_path):
    folder = published(size)
    stored = load_file(data / f"reference/fastplms_esm2_{size}.safetensors")
    sequences = ["".join(LETTERS[i - 4] for i in ids if i >= 4) for ids in stored["input__input_ids"].tolist()]
    embed(write(tmp_path / "a.fa", {f"s{i}": letters for i, letters in enumerate(sequences)}), folder, device)
    for i, letters in enumerate(sequences):
        expected = stored["output__last_hidden_state"][i, 1 : len(letters) + 1].float().numpy()
        assert relative_error(residues("out.sqlite", i + 1, SHAPES[size][0]), expected) < 3e-2  # theirs is bf16
