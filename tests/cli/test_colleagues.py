"""Exports in the layouts of esm-extract and of UniProt."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import pooled, proteins, residues, run, write


def load(folder):
    import torch

    return {name: torch.load(Path(folder, name), weights_only=True) for name in os.listdir(folder)}


def test_pt_files_have_all_that_is_stored(embed, tmp_path):
    records = dict(zip(["sp|P1|A first é", "b"], proteins([300, 1]).values(), strict=True))
    embed(write(tmp_path / "a.fa", records), "-o", "db", "--layers", "0,2", "--pool", "mean,cls", "--per-residue")
    run("export", "db", "-o", "out/", "--format", "esm")
    files = load("out")
    assert sorted(files) == ["b.pt", "sp|P1|A first é.pt"] and sorted(os.listdir()) == ["a.fa", "db", "out"]
    for ordinal, header in enumerate(records, 1):
        file = files[f"{header}.pt"]
        assert file.pop("label") == header and [list(layers) for layers in file.values()] == [[0, 2]] * 3
        for layer in (0, 2):
            assert np.array_equal(file["representations"][layer].numpy(), residues("db", ordinal, layer))
            assert np.array_equal(file["mean_representations"][layer].numpy(), pooled("db", ordinal, layer))
            assert np.array_equal(file["bos_representations"][layer].numpy(), pooled("db", ordinal, layer, "cls"))

    flags = ["--ids", write(tmp_path / "ids", "P1"), "--keys", "accession", "--pool", "cls", "--layer", 0]
    os.mkdir("some")
    run("export", "db", "-o", "some", "--format", "esm", *flags)
    [(name, file)] = load("some").items()
    assert (name, list(file), list(file["bos_representations"])) == ("P1.pt", ["label", "bos_representations"], [0])


def test_no_id_overwrites_a_file_or_leaves_the_folder(embed, tmp_path):
    headers = ["a", "a", "a@2", "../up", "/etc/x", "..", ".", "", "é" * 300, "é" * 301, "x/y", "x%2Fy"]
    embed(write(tmp_path / "a.fa", "".join(f">{h}\nMK{'L' * i}\n" for i, h in enumerate(headers))), "-o", "db")
    run("export", "db", "-o", "out", "--format", "esm")
    files = load("out")
    assert sorted(file["label"] for file in files.values()) == sorted(headers)
    assert sorted(os.listdir()) == ["a.fa", "db", "out"] and not any(name.startswith(".") for name in files)


def test_a_killed_exports_draft_is_cleared(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20])), "-o", "db")
    os.mkdir("out.fatseq-drafts")
    write(tmp_path / "out.fatseq-drafts/p0.pt", "half")
    run("export", "db", "-o", "out", "--format", "esm")
    assert load("out")["p0.pt"]["label"] == "p0" and sorted(os.listdir()) == ["a.fa", "db", "out"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o . --format esm", "not an empty folder"),
        ("-o db --format esm", "not an empty folder"),
        ("-o out --format esm --ids ids", "holds whole records"),
        ("-o out --format npy", "only --format is esm"),
        ("-o x.npy --keys accession", ".h5 file"),
        ("-o x.h5 --keys gene", "id, accession or header"),
    ],
)
def test_what_is_refused_leaves_nothing(words, cause, embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20, 20])), "-o", "db", "--per-residue")
    write(tmp_path / "ids", "p0\np1:2-5\n")
    assert cause in run("export", "db", *words.split(), status=2).stderr
    assert sorted(os.listdir()) == ["a.fa", "db", "ids"]


def test_hdf5_by_accession(embed, tiny, tmp_path):
    ids = ["sp|P1|A", "tr|P1|B", "plain", "sp|P2-2|C", "x||y", "sp|../a|D"]
    embed(write(tmp_path / "a.fa", dict(zip(ids, proteins([9] * 6).values(), strict=True))), "-o", "db")
    run("export", "db", "-o", "x.h5", "--keys", "accession")
    with h5py.File("x.h5") as file:
        assert list(file) == ["P1", "P1@2", "plain", "P2-2", "x||y", "..%2Fa"] and file.attrs["model"] == str(tiny)
        assert np.array_equal(file["P1@2"], pooled("db", 2, 2)) and file["P1@2"].attrs["id"] == "tr|P1|B"
