"""embed --shard, and merging shards or whole databases."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from support import FATSEQ, contents, dna, proteins, query, run, run_json, vectors, write, write_random_checkpoint

RECORDS = proteins([*range(5, 300, 7), 1500])


def shards(embed, count, *words, name="s"):
    for i in range(count):
        embed(*words, "-o", f"{name}{i}", "--shard", f"{i}/{count}")
    return [f"{name}{i}" for i in range(count)]


@pytest.mark.parametrize("count", [1, 3, 60])
def test_a_merge_equals_a_single_run(count, embed, tmp_path):
    first = write(tmp_path / "a.fa", RECORDS | {"empty": "", "copy a b": RECORDS["p3"], "j": "MKJV"})
    words = [
        first,
        write(tmp_path / "b.fa", {"p0": RECORDS["p9"], "new": "MKLVEF"}),
        "--per-residue",
        "--pool",
        "mean,cls",
    ]
    embed(*words, "-o", "single")
    names = shards(embed, count, *words)
    run("merge", "-o", "merged", *reversed(names))
    assert contents("merged") == contents("single")
    assert query("merged", "SELECT shard FROM runs") == [*((f"{i}/{count}",) for i in range(count)), (None,)]
    assert not query("merged", "SELECT * FROM timings t JOIN runs r USING (run_id) WHERE t.device <> r.device")
    assert "already" in run("merge", "-o", "merged", *names).stderr
    assert embed(*words, "-o", "merged")["embedded"] == 0 and contents("merged") == contents("single")


def test_one_chromosome_spreads_over_the_shards(embed_dna, tmp_path):
    words = [write(tmp_path / "a.fa", {"chr": dna(5000) + "N" * 400}), "--window", 200, "--strand", "both"]
    embed_dna(*words, "-o", "single")
    run("merge", "-o", "merged", *shards(embed_dna, 4, *words))
    assert contents("merged") == contents("single") and len(query("s3", "SELECT * FROM embeddings")) == 6


def test_what_merge_refuses(embed, tmp_path):
    source = write(tmp_path / "a.fa", RECORDS)
    shards(embed, 3, source)
    shutil.copy("s1", "twin")
    embed(source, "-o", "whole")
    embed(source, "-o", "of4", "--shard", "2/4")
    embed(source, "-o", "cls", "--shard", "2/3", "--pool", "cls")
    embed(write(tmp_path / "b.fa", RECORDS | {"p0": "MKLV"}), "-o", "other", "--shard", "2/3")
    query(shutil.copy("s2", "killed"), "UPDATE facts SET value = 0 WHERE key = 'complete'")
    query(shutil.copy("s2", "gap"), "DELETE FROM entries WHERE number = 2")
    query(shutil.copy("s2", "renamed"), "UPDATE entries SET id = 'x' WHERE number = 2")
    for last, cause in {
        "": "1 shard of 3 missing: 2",
        "twin": "twin repeats s1",
        "whole": "whole is not a shard",
        "of4": "of4 does not match s0",
        "cls": "its pooling is cls, not mean",
        "other": "other input",
        "killed": "killed is unfinished",
        "a.fa": "not a fatseq database",
        "gap": "does not fit",
        "renamed": "damaged",
    }.items():
        assert cause in run("merge", "-o", f"out-{last}", "s0", "s1", *last.split(), status=3).stderr
        assert not os.path.exists(f"out-{last}")
    assert "there already" in run("merge", "-o", "whole", "s0", "s1", "s2", status=2).stderr


def test_a_shard_holds_one_share_of_one_input(embed, tmp_path):
    source = write(tmp_path / "a.fa", RECORDS)
    embed(source, "--shard", "1/3")
    assert embed(source, "--shard", "1/3")["embedded"] == 0
    for words in (
        [source],
        [source, "--shard", "0/3"],
        [write(tmp_path / "b.fa", proteins([9, 9, 9], 5)), "--shard", "1/3"],
    ):
        assert "shard" in run("embed", *words, "-o", "a.1-of-3.sqlite", status=2).stderr
    assert "from 0" in run("embed", source, "--shard", "3/3", status=2).stderr


def test_a_failed_record_does_not_stop_a_merge(tmp_path):
    def poison_w(config, tensors):
        tensors["esm.embeddings.word_embeddings.weight"][22] = np.nan

    model, source = (
        write_random_checkpoint(tmp_path / "model", edit=poison_w),
        write(tmp_path / "a.fa", {"a": "MKLV", "b": "MKWV"}),
    )
    for i in range(2):
        run("embed", source, "-o", i, "--model", model, "--shard", f"{i}/2", status=i)
    assert "1 record failed" in run("merge", "-o", "merged", 0, 1, status=1).stderr
    assert query("merged", "SELECT status FROM records") == [("done",), ("failed",)]


def test_whole_databases_join_as_one_run_would(embed, tmp_path):
    flags = ["--per-residue", "--pool", "mean,cls"]
    start = dict(list(RECORDS.items())[:5])
    files = [RECORDS | {"empty": ""}, {"p0": RECORDS["p9"], "new": "MKLVEF"}, start | {"other": "MKW"}]
    a, b, c = (write(tmp_path / f"{i}.fa", records) for i, records in enumerate(files))
    embed(a, b, c, "-o", "single", *flags)
    embed(a, "-o", "first", *flags, "--max-length", 1000)
    embed(b, a, "-o", "second", *flags)
    embed(c, a, "-o", "third", *flags, "--max-length", 100)
    assert (
        "since an earlier database has the same input" in run("merge", "-o", "lab", "first", "second", "third").stderr
    )
    assert contents("lab") == contents("single") and run_json("info", "lab", "--verify")["complete"]
    assert query(
        "lab", "SELECT id, run_id FROM timings WHERE id IN ('p1', 'new', 'other') AND NOT reused ORDER BY ordinal"
    ) == [
        ("p1", 1),
        ("new", 2),
        ("other", 3),
    ]
    assert "already" in run("merge", "-o", "lab", "first", "second", "third").stderr
    assert embed(c, b, a, "-o", "lab")["embedded"] == 0 and contents("lab") == contents("single")


def test_other_files_under_one_path_are_both_kept(embed, tmp_path):
    for seed in range(2):
        embed(write(tmp_path / "a.fa", proteins([20, 30], seed)), "-o", seed)
    assert "2 records with an id that an earlier one has" in run("merge", "-o", "lab", 0, 1).stderr
    assert vectors("lab") == vectors("0") + vectors("1")
    assert query("lab", "SELECT path FROM sources") == [(f"{tmp_path}/a.fa",), (f"{tmp_path}/a.fa in 1",)]


def test_a_failed_record_takes_another_databases_result(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20, 30])), "-o", "good")
    for sql in ("UPDATE sequences SET status = 'failed' WHERE sequence = 1", "DELETE FROM vectors WHERE sequence = 1"):
        query("bad" if os.path.exists("bad") else shutil.copy("good", "bad"), sql)
    run("merge", "-o", "lab", "bad", "good")
    assert vectors("lab") == vectors("good")


def test_whole_databases_that_do_not_join(embed, tmp_path):
    source = write(tmp_path / "a.fa", proteins([20, 30]))
    embed(source, "-o", "first")
    embed(source, "-o", "full", "--context", "full")
    embed(source, "-o", "shard", "--shard", "0/1")
    embed(write(tmp_path / "b.fa", proteins([25])), "-o", "damaged")
    query("damaged", "UPDATE vectors SET vector = zeroblob(128)")
    query(shutil.copy("first", "killed"), "UPDATE facts SET value = 0 WHERE key = 'complete'")
    causes = {"full": "its context is full", "shard": "shard is one", "killed": "unfinished", "damaged": "checksum"}
    for name, cause in causes.items():
        assert cause in run("merge", "-o", f"out-{name}", "first", name, status=3).stderr
        assert not os.path.exists(f"out-{name}")
    assert "there already" in run("merge", "-o", "first", "first", "damaged", status=2).stderr


@pytest.mark.parametrize("whole", [False, True])
def test_a_merge_that_is_stopped_or_killed_goes_on(whole, embed, tmp_path):
    names = ["s0", "s1"]
    for i, name in enumerate(names):
        records, share = (proteins([6] * 15000, i), []) if whole else (proteins([6] * 30000), ["--shard", f"{i}/2"])
        embed(write(tmp_path / "a.fa", records), "-o", name, "--layers", 0, *share)
    run("merge", "-o", "whole", *names)
    for number in (signal.SIGUSR1, signal.SIGKILL):
        with subprocess.Popen([FATSEQ, "merge", "-o", "merged", *names]) as process:
            while process.poll() is None and not os.path.exists("merged.merging-journal"):
                time.sleep(0.001)
            time.sleep(0.05)
            process.send_signal(number)
        assert process.returncode in (75, -9) and not os.path.exists("merged")
    run("merge", "-o", "merged", *names)
    assert contents("merged") == contents("whole") and run_json("info", "merged")["complete"]
    assert sorted(os.listdir()) == ["a.fa", "merged", "s0", "s1", "whole"]
