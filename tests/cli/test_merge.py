"""embed --shard and merge."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from support import FATSEQ, contents, dna, proteins, query, run, run_json, write, write_random_checkpoint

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


def test_a_merge_that_is_stopped_or_killed_goes_on(embed, tmp_path):
    names = shards(embed, 2, write(tmp_path / "a.fa", proteins([6] * 30000)), "--layers", 0)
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
