"""The views, the settings, and how a database grows."""

import os
import shutil
import sqlite3

import numpy as np
import pytest
from support import (
    fasta,
    pooled,
    proteins,
    query,
    residues,
    run,
    run_json,
    vectors,
    write,
    write_random_checkpoint,
)

VIEWS = {
    "sources": "source path content_hash complete",
    "records": "ordinal source id description length seq_hash beyond_trained_length status note",
    "embeddings": "ordinal id start stop layer pooling dim vector",
    "residue_embeddings": "ordinal id start stop layer dim dtype matrix",
    "timings": "ordinal id length seconds batch_size batch_seconds device run_id reused",
    "runs": "run_id command version host device precision slurm_job started finished outcome",
    "settings": "key value",
}
RECORDS = proteins([20, 30, 40, 50])


def assert_views(database):
    for view, columns in VIEWS.items():
        assert query(database, f"SELECT {', '.join(columns.split())} FROM {view}")


def test_a_finished_database(embed, tmp_path):
    records = proteins([600, 30, 1023])
    embed(
        write(tmp_path / "a.fa", {**records, "copy": records["p1"]}),
        "--per-residue",
        "--layers=0,-1",
        env={"SLURM_JOB_ID": 7},
    )
    assert sorted(os.listdir()) == ["a.fa", "a.sqlite"]
    assert_views("a.sqlite")
    pragmas = [query("a.sqlite", f"PRAGMA {name}")[0][0] for name in ("page_size", "journal_mode", "user_version")]
    assert pragmas == [65536, "delete", 2]
    assert query("a.sqlite", "SELECT beyond_trained_length FROM records") == [(0,), (0,), (1,), (0,)]
    assert query("a.sqlite", "SELECT slurm_job, outcome FROM runs") == [("7", "done")]
    chunks = query("a.sqlite", "SELECT start, stop FROM residue_embeddings WHERE ordinal = 1 AND layer = 2")
    assert chunks == [(1, 256), (257, 512), (513, 600)]
    np.testing.assert_allclose(residues("a.sqlite", 4, 2).mean(0), pooled("a.sqlite", 2, 2), atol=1e-6)

    timings = query("a.sqlite", "SELECT seconds, batch_size, batch_seconds, reused FROM timings")
    assert [row[1::2] for row in timings] == [(3, 0), (3, 0), (3, 0), (3, 1)]
    assert sum(row[0] for row in timings) == pytest.approx(timings[0][2]) and timings[3][0] == 0
    info = run_json("info", "a.sqlite")
    assert (info["complete"], info["records"], info["sequences"], info["settings"]["layers"]) == (True, 4, 3, "0,2")
    assert info["settings"]["weights_sha256"] in run("info", "a.sqlite").stdout


def test_settings_come_from_the_flag_then_the_database_then_the_environment(embed, tiny, tmp_path):
    run("embed", write(tmp_path / "a.fa", RECORDS), "--layers", 1, "--pool", "max,cls", env={"FATSEQ_MODEL": tiny})
    run("embed", write(tmp_path / "b.fa", {"b": "MKLV"}), "-o", "a.sqlite", env={"FATSEQ_MODEL": "esm2-650m"})
    assert query("a.sqlite", "SELECT layer, pooling FROM embeddings WHERE id = 'b'") == [(1, "cls"), (1, "max")]
    moved = shutil.copytree(tiny, tmp_path / "moved")
    assert run_json("embed", "a.fa", "--model", moved)["reused"] == 4


@pytest.mark.parametrize(
    ("flags", "difference"),
    [("--layers 1", "layers 2, not 1"), ("--pool cls", "pooling"), ("--per-residue", "per_residue"),
     ("--model esm2-650m", "not esm2-650m"), ("--model other", "other; drop --model")],
)  # fmt: skip
def test_other_settings_are_refused(flags, difference, embed, tmp_path):
    write_random_checkpoint(tmp_path / "other", seed=1)
    embed(write(tmp_path / "a.fa", RECORDS))
    before = (tmp_path / "a.sqlite").read_bytes()
    assert difference in run("embed", "a.fa", *flags.split(), status=2, env={"HF_HUB_OFFLINE": 1}).stderr
    assert (tmp_path / "a.sqlite").read_bytes() == before


def test_the_same_records_add_nothing(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db")
    before = vectors("db")
    os.rename("a.fa", "moved.fa")
    assert embed("moved.fa", "-o", "db")["reused"] == 4
    assert embed("-", "-o", "db", input=fasta(RECORDS, 9).encode())["reused"] == 4
    assert vectors("db") == before
    assert query("db", "SELECT path FROM sources") == [(str(tmp_path / "moved.fa"),)]


@pytest.mark.parametrize("names", [["p0", "p1"], ["p0", "p1", "p2", "p3", "new"], ["p0", "new", "p2"], ["new", "p3"]])
def test_another_file_is_appended(names, embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db")
    second = write(tmp_path / "b.fa", {name: RECORDS.get(name, "MKLVEF") for name in names})
    embed(second)
    expected = vectors("db") + vectors("b.sqlite")
    assert embed(second, "-o", "db")["embedded"] == ("new" in names)
    assert embed("b.fa", "a.fa", "-o", "db")["embedded"] == 0
    assert vectors("db") == expected


@pytest.mark.parametrize("change", [{"p2": "MKLVEF"}, {"p4": "MKLVEF"}, {"p0": "MKLVEF"}])
def test_a_new_release_needs_replace_and_computes_only_what_is_new(change, embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS))
    before = vectors("a.sqlite")
    write(tmp_path / "a.fa", RECORDS | change)
    assert "--replace" in run("embed", "a.fa", status=2).stderr
    assert vectors("a.sqlite") == before and run_json("info", "a.sqlite")["complete"]
    assert embed("a.fa", "--replace")["embedded"] == 1
    embed("a.fa", "-o", "fresh")
    assert vectors("a.sqlite") == vectors("fresh")
    assert query("a.sqlite", "SELECT count(*) FROM sources") == [(1,)]
    assert query("a.sqlite", "SELECT min(ordinal) FROM records") == [(5,)]


def test_bad_input_replaces_nothing(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS))
    before = vectors("a.sqlite")
    embed(write(tmp_path / "b.fq", "@b\nMKLV\n+\nIIII\n@cut\nMK"), "-o", "a.sqlite", "--replace", status=3)
    assert vectors("a.sqlite") == before and run_json("info", "a.sqlite", "--verify")["complete"]
    assert embed(write(tmp_path / "c.fa", {"c": "MKLV"}), "-o", "a.sqlite")["reused"] == 1
    assert query("a.sqlite", "SELECT max(ordinal) FROM records") == [(6,)]


def test_replace_tells_of_the_other_inputs_that_it_drops(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), write(tmp_path / "b.fa", proteins([7, 8], 1)), "-o", "db")
    write(tmp_path / "a.fa", RECORDS | {"more": "MKLV"})
    assert "b.fa), which --replace drops" in run("embed", "a.fa", "-o", "db", status=2).stderr
    assert "dropped" not in run("embed", "a.fa", "b.fa", "-o", "db", "--replace").stderr
    told = run("embed", "a.fa", "-o", "db", "--replace", "--quiet").stderr
    assert "dropped 2 records of 1 input" in told and "b.fa" in told


def test_many_inputs_that_start_alike(embed, tmp_path):
    """Past a few sources, an index finds the one that an input follows."""
    shared = list(RECORDS.items())
    files = [write(tmp_path / f"{i}.fa", dict(shared[: i % 4]) | {f"own{i}": "MKLV" + "W" * i}) for i in range(40)]
    count = embed(*files, "-o", "db")["read"]
    before = vectors("db")
    copies = [shutil.copy(file, f"copy-{file.name}") for file in reversed(files)]
    assert embed(*copies, *files, "-o", "db")["embedded"] == 0 and vectors("db") == before and len(before) == count
    embed(write(tmp_path / "start.fa", dict(shared[:2])), "-o", "db")
    assert vectors("db") == before + before[3:5] and run_json("info", "db", "--verify")["records"] == count + 2


@pytest.mark.parametrize("kind", ["text", "other database", "newer format"])
def test_a_file_that_is_not_ours_is_left_alone(kind, embed, tiny, tmp_path):
    source = write(tmp_path / "a.fa", RECORDS)
    if kind == "text":
        write(tmp_path / "db", "notes")
    elif kind == "other database":
        sqlite3.connect("db").executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)").connection.close()
    else:
        embed(source, "-o", "db")
        query("db", "PRAGMA user_version = 99")
    before = (tmp_path / "db").read_bytes()
    for words in (["embed", source, "-o", "db", "--model", tiny], ["info", "db"]):
        assert ("newer release" if kind == "newer format" else "not a fatseq database") in run(*words, status=3).stderr
    assert (tmp_path / "db").read_bytes() == before and sorted(os.listdir()) == ["a.fa", "db"]


def test_a_damaged_database_says_so(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS))
    os.truncate("a.sqlite", 100000)
    assert "damaged" in run("info", "a.sqlite", status=3).stderr


def test_a_result_that_is_not_finite_is_never_stored(tmp_path):
    def poison_w(config, tensors):
        tensors["esm.embeddings.word_embeddings.weight"][22] = np.nan

    model = write_random_checkpoint(tmp_path / "model", edit=poison_w)
    source = write(tmp_path / "a.fa", {"a": "MKLV", "b": "MKWV", "c": "MKEF", "d": "MKWV"})
    summary = run_json("embed", source, "--model", model, "--pool", "max", status=1)
    assert (summary["embedded"], summary["failed"]) == (2, 2)
    assert [name for name, _ in vectors("a.sqlite")] == ["a", "c"]
    assert query("a.sqlite", "SELECT id FROM records WHERE status = 'failed' AND note LIKE '%not finite%'") == [
        ("b",),
        ("d",),
    ]
