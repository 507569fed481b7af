"""How a finished file gets its name, and what it never takes the place of."""

import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import FATSEQ, contents, proteins, query, run, vectors, write
from test_durability import stalled, wait_until


@pytest.fixture
def shards(embed, tmp_path):
    for shard in range(2):
        embed(write(tmp_path / "a.fa", proteins([20, 30, 40])), "-o", f"s{shard}", "--shard", f"{shard}/2")
    return ["s0", "s1"]


@pytest.mark.parametrize("command", ["merge", "embed"])
def test_the_log_of_a_deleted_database_harms_no_new_one(command, shards, tiny):
    with stalled(tiny):
        pass
    os.remove("db")
    assert os.path.getsize("db-wal")
    words = shards if command == "merge" else ["a.fa", "--model", tiny, "--device", "cpu"]
    run(command, *words, "-o", "db")
    assert sorted(os.listdir()) == ["a.fa", "db", "s0", "s1"]
    run(command, *words, "-o", "clean")
    assert contents("db") == contents("clean") and "no damage" in run("info", "db", "--verify").stdout


def test_merge_spares_a_database_that_appeared_meanwhile(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([6] * 20000)), "-o", "shard", "--shard", "0/1", "--layers", 0)
    with subprocess.Popen([FATSEQ, "merge", "-o", "db", "shard"], stderr=subprocess.PIPE) as merge:
        wait_until(Path("db.merging").exists)
        merge.send_signal(signal.SIGSTOP)
        embed(write(tmp_path / "b.fa", {"mine": "MKLV"}), "-o", "db")
        merge.send_signal(signal.SIGCONT)
        assert merge.wait() == 2 and b"there already" in merge.stderr.read()
    assert query("db", "SELECT id FROM records") == [("mine",)]


def test_merge_does_not_work_in_a_shard(shards):
    os.rename("s1", "db.merging")
    assert "is one of its inputs" in run("merge", "-o", "db", "s0", "db.merging", status=2).stderr


def test_a_run_whose_database_is_deleted_says_so(tiny):
    with stalled(tiny) as process:
        os.remove("db")
        assert b"moved or deleted" in process.communicate()[1] and process.returncode == 1


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors", "x.tsv", "x.h5", "x.html", "x.ids.tsv"])
def test_no_file_of_another_kind_is_replaced(name, embed, tiny, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20])))
    words = ["report" if name == "x.html" else "export", "a.sqlite", "-o", name.replace("ids.tsv", "npy")]
    for other in ("a.sqlite", "a.fa", tiny / "model.safetensors", write(tmp_path / "mine", "id\tlabel\np0\t1\n")):
        shutil.copy(other, name)
        assert "left untouched" in run(*words, status=2).stderr
        assert Path(name).read_bytes() == Path(other).read_bytes() and len(os.listdir()) == 4
    write(tmp_path / name, "")
    run(*words)
    run(*words)


def test_a_matrix_keeps_its_labels(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20, 30])))
    run("export", "a.sqlite", "-o", "x.npy")
    labels, one = Path("x.ids.tsv").read_text(), ["--ids", write(tmp_path / "ids", "p1")]
    assert "names the rows of x.npy" in run("export", "a.sqlite", "-o", "x.safetensors", *one, status=2).stderr
    assert "left untouched" in run("export", "a.sqlite", "-o", "x.ids.tsv", status=2).stderr
    assert "an input" in run("export", "a.sqlite", "-o", "x.npy", "--ids", "x.ids.tsv", status=2).stderr
    assert Path("x.ids.tsv").read_text() == labels and not os.path.exists("x.safetensors")
    run("export", "a.sqlite", "-o", "x.npy", *one)
    assert len(np.load("x.npy")) == 1 == Path("x.ids.tsv").read_text().count("\np")


def test_one_writer_at_a_time_and_the_next_clears_what_a_killed_one_left(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20])))
    with subprocess.Popen([FATSEQ, "export", "a.sqlite", "-o", "x.npy", "--ids", "-"], stdin=subprocess.PIPE) as first:
        wait_until(Path("x.ids.tsv.fatseq-draft").exists)
        assert "another fatseq is writing" in run("export", "a.sqlite", "-o", "x.npy", status=1).stderr
        first.kill()
    run("export", "a.sqlite", "-o", "x.npy")
    assert sorted(os.listdir()) == ["a.fa", "a.sqlite", "x.ids.tsv", "x.npy"]
    assert np.load("x.npy").tobytes() == vectors("a.sqlite")[0][1]


def test_a_search_of_a_database_against_itself_keeps_its_read_lock(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([8] * 500)))
    with subprocess.Popen([FATSEQ, "search", "a.sqlite", "a.sqlite"], stdout=subprocess.PIPE) as search:
        search.stdout.readline()  # the rest does not fit in the pipe
        with open("a.sqlite", "r+b") as file, pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 510, 0x40000002)
        search.kill()
