"""Contact maps, against transformers' predict_contacts."""

import subprocess
import xml.etree.ElementTree as xml

import h5py
import numpy as np
import pytest
import torch
from outside import load_reference, save, seeded_model
from support import (
    FATSEQ,
    ROOT,
    SHAPES,
    package,
    proteins,
    read_fasta,
    run,
    run_json,
    table,
    token_ids,
    write,
)

EXAMPLES = sorted((letters for _, letters in read_fasta(ROOT / "examples/proteins.fasta")), key=len)


@torch.inference_mode()
def predicted(model, letters):
    model.set_attn_implementation("eager")
    ids = torch.tensor([token_ids(letters)])
    return model.predict_contacts(ids, torch.ones_like(ids))[0].numpy()


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    model = seeded_model("esm2", 2, 64, 4)
    model.esm.contact_head.regression.weight.data *= 300
    return model.esm, save(model, tmp_path_factory.mktemp("seeded"))


@pytest.mark.parametrize("size", SHAPES)
def test_published_weights(size, device, published, tmp_path):
    records = {f"s{i}": letters for i, letters in enumerate([*EXAMPLES[:-1], "M", "MKX"])}
    model = load_reference(published(size))
    expected = {name: predicted(model, letters) for name, letters in records.items()}
    for precision, limit in {"fp32": 1e-3, "mixed": 2e-2}.items():
        flags = ["--model", published(size), "--device", device, "--precision", precision]
        run("contacts", write(tmp_path / "a.fa", records), *flags, "-o", "a.h5")
        with h5py.File("a.h5") as maps:
            worst = max(np.abs(maps[name][:] - probabilities).max() for name, probabilities in expected.items())
        print(f"\n{size} {device} {precision}: {worst:.1e}")
        assert worst <= limit
    assert max(probabilities.max() for probabilities in expected.values()) > 0.9


def test_the_table_has_the_likeliest_pairs(seeded, device, tmp_path):
    records = proteins([50, 5, 130]) | {"empty": "", "=a/b": "MKLVWMKLVW"}
    words = ["contacts", write(tmp_path / "a.fa", records), "--model", seeded[1], "--device", device]
    done = run(*words, "-o", "a.h5")
    maps = dict(zip(["p0", "p1", "p2", "%3Da/b"], (dataset[:] for dataset in h5py.File("a.h5").values()), strict=True))

    def best(count, apart=6, least=0):
        for name, values in maps.items():
            pairs = [(-p, i + 1, j + 1) for (i, j), p in np.ndenumerate(values) if j - i >= apart and p >= least]
            yield from ((name, i, j) for _, i, j in sorted(pairs)[: count(len(values))])

    def printed(text):
        return [(row["id"], int(row["i"]), int(row["j"])) for row in table(text)]

    assert printed(done.stdout) == [*best(lambda length: length)] and 'skipped "empty"' in done.stderr
    assert printed(run(*words, "--pairs=3", "--min-separation=2").stdout) == [*best(lambda _: 3, 2)]
    assert printed(run(*words, "--min-probability=0.6").stdout) == [*best(lambda _: None, least=0.6)]
    assert run(*words, "--threads=3", "--batch-tokens=1").stdout == done.stdout
    for row in run_json(*words, "--pairs=990")[:990]:
        assert row["probability"] == pytest.approx(maps["p0"][row["i"] - 1, row["j"] - 1], abs=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_long_protein_gets_a_band(seeded, device, tmp_path):
    letters = proteins([2300])["p0"]
    flags = ["--model", seeded[1], "--device", device, "--precision=fp32", "-o", "a.h5", "--plot", "a.svg"]
    done = run("contacts", write(tmp_path / "a.fa", {"<a&b>": letters, "b": "MKLV"}), *flags)
    assert "more than 511 residues apart were not judged" in done.stderr and "only the first" in done.stderr
    assert {row["judged_within"] for row in table(done.stdout)} == {"511"}
    band = h5py.File("a.h5")["<a&b>"]
    assert band.shape == (2300, 512) and band.attrs["band"] == 511
    assert (np.isnan(band) == (np.arange(2300)[:, None] + np.arange(512) >= 2300)).all()
    windows = {start: predicted(seeded[0], letters[start : start + 1022]) for start in (0, 426, 852, 1278)}
    for i, j in [(0, 511), (5, 20), (700, 720), (720, 740), (900, 1411), (1500, 1600), (2290, 2299)]:
        start = min(windows, key=lambda start: abs(2 * start + 1021 - i - j))
        assert band[i, j - i] == pytest.approx(windows[start][i - start, j - start], abs=1e-4)
    assert "<a&b>: 2,300 residues" in "".join(xml.parse("a.svg").getroot().itertext())

    model = package().Model(seeded[1], device=device, precision="fp32")
    assert np.array_equal(model.contacts(letters, band=True), band, equal_nan=True)
    square = model.contacts(letters)
    assert square[1411, 900] == square[900, 1411] == band[900, 511] and np.isnan(square[900, 1412])
    assert np.array_equal(model.contacts("MKLV"), h5py.File("a.h5")["b"]) and model.embed("MKLV").shape == (64,)


def test_the_maps_are_stored_though_nobody_reads_the_table(seeded, tmp_path):
    words = [FATSEQ, "contacts", write(tmp_path / "a.fa", proteins([400] * 9)), "--model", seeded[1], "-o", "a.h5"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len(h5py.File("a.h5")) == 9


def test_what_is_refused(seeded, tiny, tiny_dna, tmp_path):
    source = write(tmp_path / "a.fa", proteins([30]))
    huge = write(tmp_path / "huge.fa", proteins([1_000_000]))
    for words, status, message in [
        ([source, "--model", tiny], 3, "saved without its contact head"),
        ([source, "--model", tiny_dna], 2, "has no contact head"),
        ([source, "--model=esmc-600m"], 2, "has no contact head"),
        ([source, "--context=local"], 2, "--context is auto, full or windows"),
        ([huge, "--context=full", "--max-length=1000000"], 1, "which is more than is free; --context windows"),
        ([source, "-o", "x.tsv"], 2, "like X.h5"),
        ([source, "--plot", "x.png"], 2, "like X.svg"),
        ([write(tmp_path / "none.fa", {"a": ""})], 3, "no protein to map"),
    ]:
        done = run("contacts", *words, status=status, env={"HF_HUB_OFFLINE": 1})
        assert message in done.stderr and not done.stdout
