"""Kills, signals, failed writes and other programs on the same file."""

import contextlib
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from support import FATSEQ, fasta, proteins, query, run, run_json, vectors, write

# The descriptions take the input past the sample that is read before any work starts.
RECORDS = {f"{name} {'x' * 80}": letters for name, letters in proteins([40] * 5000).items()}


@contextlib.contextmanager
def running(*words, **options):
    process = subprocess.Popen(
        [FATSEQ, "embed", "--device", "cpu", *map(str, words)], stderr=subprocess.PIPE, **options
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def done_in(database):
    if not Path(f"{database}-wal").exists():
        return 0
    return query(database, "SELECT count(*) FROM records WHERE status = 'done'")[0][0]


@contextlib.contextmanager
def stalled(tiny, *flags):
    """A run that has committed some of RECORDS, and is waiting on its pipe for the rest."""
    with running("-", "-o", "db", "--model", tiny, *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write(fasta(RECORDS)[:-20000].encode())
        process.stdin.flush()
        wait_until(lambda: done_in("db") > 4)
        yield process


def contents(database):
    return query(database, "SELECT * FROM records"), vectors(database)


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    """The input, what an uninterrupted run makes of it, and how long that takes."""
    folder = tmp_path_factory.mktemp("whole")
    summary = run_json(
        "embed", write(folder / "in.fa", RECORDS), "-o", folder / "db", "--model", tiny, "--device", "cpu"
    )
    return folder / "in.fa", contents(folder / "db"), summary["seconds"]


def finish(embed, whole):
    """Runs to the end, without redoing what is committed."""
    assert query("db", "PRAGMA integrity_check") == [("ok",)]
    committed = run_json("info", "db")["done"]
    assert embed(whole[0], "-o", "db")["embedded"] == len(RECORDS) - committed
    assert contents("db") == whole[1] and run_json("info", "db")["complete"]
    assert not Path("db-wal").exists()
    return committed


@pytest.mark.parametrize("flags", [[], ["--no-wal"]])
@pytest.mark.parametrize("seed", range(4))
def test_kills_at_random_moments(seed, flags, embed, tiny, whole):
    rng = random.Random(seed)
    for limit in (0.05, 0.05, whole[2], whole[2] * 1.2):
        with running(whole[0], "-o", "db", "--model", tiny, *flags):
            time.sleep(rng.uniform(0, limit))
        if Path("db").exists():
            assert query("db", "PRAGMA integrity_check") == [("ok",)]
            info = run_json("info", "db")
            assert not info["complete"] or info["done"] == len(RECORDS)
    finish(embed, whole)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_keeps_committed_work(number, embed, tiny, whole):
    with stalled(tiny) as process:
        process.send_signal(number)
        assert process.wait() == (-number if number == signal.SIGKILL else 75)
    assert "incomplete" in run("info", "db").stdout
    assert finish(embed, whole) > 0


def test_a_kill_without_a_log_keeps_committed_work(embed, tiny, whole):
    with running("-", "-o", "db", "--model", tiny, "--no-wal", stdin=subprocess.PIPE) as process:
        process.stdin.write(fasta(RECORDS)[:-20000].encode())
        process.stdin.flush()
        wait_until(lambda: run_json("info", "db", status=None).get("done", 0) > 4)
        assert not Path("db-wal").exists()
    assert finish(embed, whole) > 4


def test_a_run_without_a_log_resumes_a_killed_one_that_had_a_log(embed, tiny, whole):
    with stalled(tiny):
        committed = done_in("db")
    assert embed(whole[0], "-o", "db", "--no-wal")["reused"] >= committed
    assert not Path("db-wal").exists() and finish(embed, whole) == len(RECORDS)


def test_a_signal_stops_a_long_sequence_midway(tiny, tmp_path):
    with running(write(tmp_path / "a.fa", proteins([262000])), "--model", tiny, "--context", "full") as process:
        wait_until(Path("a.sqlite-wal").exists)
        time.sleep(0.5)
        process.terminate()
        assert process.wait() == 75 and process.stderr.read().endswith(b"+ 1 pending\n")
    assert query("a.sqlite", "SELECT status FROM records") == [("pending",)]


def test_a_killed_replace_shows_no_old_vector(embed, tiny, tmp_path):
    embed(write(tmp_path / "old.fa", {"p0": "MKLVEF"}), "-o", "db")
    with stalled(tiny, "--replace"):
        pass
    assert query("db", "SELECT stop FROM embeddings WHERE id = 'p0'") == [(40,)]


def test_bad_input_brings_back_what_a_killed_replace_hid(embed, tiny, tmp_path):
    embed(write(tmp_path / "old.fa", {"p0": "MKLVEF"}), "-o", "db")
    before = vectors("db")
    with stalled(tiny, "--replace"):
        pass
    embed(write(tmp_path / "b.fq", "@b\nMKLV\n+\nIIII\n@cut\nMK"), "-o", "db", "--replace", status=3)
    assert vectors("db") == before and run_json("info", "db")["complete"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_rerun_with_nothing_to_do_leaves_the_database_complete(number, embed, tiny, whole):
    embed(whole[0], "-o", "db")
    with stalled(tiny) as process:
        wait_until(lambda: len(query("db", "SELECT * FROM runs")) == 2)
        process.send_signal(number)
        assert process.wait() in (75, -9)
    run("export", "db", "-o", "x.npy")


@pytest.mark.parametrize("stopped", [False, True])
def test_a_run_waits_for_a_reader_and_can_be_stopped_meanwhile(stopped, embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20, 30])), "-o", "db")
    with contextlib.closing(sqlite3.connect("db")) as reader:
        assert reader.execute("BEGIN").execute("SELECT count(*) FROM records").fetchone() == (2,)
        with running(write(tmp_path / "b.fa", {"b": "MKLV"}), "-o", "db") as process:
            assert b"waiting for another program" in process.stderr.readline()
            process.terminate() if stopped else reader.rollback()
            assert process.wait() == (75 if stopped else 0)
    info = run_json("info", "db")
    assert (info["complete"], info["done"]) == (True, 2 if stopped else 3)


@pytest.mark.parametrize("change", ["overwritten", "cut short"])
def test_weights_that_change_stop_the_run(change, embed, tiny, whole):
    weights = shutil.copytree(tiny, Path("model").resolve()) / "model.safetensors"
    with stalled(weights.parent) as process:
        with weights.open("r+b") as file:
            file.seek(8192)
            file.truncate() if change == "cut short" else file.write(bytes(50000))
        assert b"model.safetensors" in process.communicate(fasta(RECORDS)[-20000:].encode())[1]
        assert process.returncode == 1
    assert set(vectors("db")) < set(whole[1][1])
    finish(embed, whole)


def test_a_second_writer_is_refused_and_a_reader_is_not(tiny, whole):
    with stalled(tiny) as process:
        assert "another fatseq is writing" in run("embed", whole[0], "-o", "db", status=1).stderr
        with contextlib.closing(sqlite3.connect("db")) as reader:
            assert reader.execute("BEGIN").execute("SELECT count(*) FROM embeddings").fetchone()[0] > 0
            process.stdin.write(fasta(RECORDS)[-20000:].encode())
            process.stdin.close()
            assert process.wait() == 0 and b"stays in WAL mode" in process.stderr.read()
    assert contents("db") == whole[1]


@pytest.mark.parametrize("kibibytes", [0, 100, 1000, 1300, 1700])
def test_a_full_disk(kibibytes, embed, tiny, whole):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kibibytes << 10, kibibytes << 10))

    stderr = run("embed", whole[0], "-o", "db", "--model", tiny, "--device", "cpu", preexec_fn=cap, status=1).stderr
    assert "is full" in stderr
    finish(embed, whole)


def test_a_full_disk_loses_nothing_committed(embed, tiny, whole):
    with stalled(tiny) as process:
        committed = done_in("db")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        assert b"is full" in process.communicate(fasta(RECORDS)[-20000:].encode())[1] and process.returncode == 1
    assert finish(embed, whole) >= committed


def test_a_read_only_folder(embed, tiny, tmp_path):
    folder = tmp_path / "shelf"
    folder.mkdir()
    embed(write(tmp_path / "a.fa", proteins([20])), "-o", "shelf/db")
    folder.chmod(0o555)
    unprivileged = []
    if os.geteuid() == 0:  # root writes anywhere, unless it gives that up
        unprivileged = [shutil.which("setpriv") or pytest.skip("needs setpriv"), "--bounding-set=-dac_override"]
    done = subprocess.run([*unprivileged, FATSEQ, "embed", "a.fa", "-o", "shelf/db"], capture_output=True, text=True)
    assert done.returncode == 1 and "cannot write in the folder shelf" in done.stderr
    assert subprocess.run([*unprivileged, FATSEQ, "info", "shelf/db"], capture_output=True).returncode == 0


def test_a_softmax_that_rounds_is_recorded(pretend_gpus, tiny, tmp_path):
    words, env = ["embed", write(tmp_path / "a.fa", proteins([20])), "--model", tiny], {"FATSEQ_SOFTMAX": "flash-t"}
    for database, device, recorded in (("gpu", "cuda", "flash-t"), ("cpu", "cpu", "none")):
        assert ("approximate" in run(*words, "-o", database, "--device", device, env=env).stderr) == (device == "cuda")
        assert run_json("info", database)["settings"]["approximations"] == recorded
    assert "flash-t" in run(*words, "-o", "gpu", status=2).stderr


def test_a_gpu_fault_loses_nothing_and_an_old_card_gets_the_cpu(pretend_gpus, embed, tiny, tmp_path):
    source = write(tmp_path / "in.fa", proteins([100] * 40))
    embed(source, "-o", "whole")
    words = ["embed", source, "--model", tiny, "--batch-tokens", 1]
    assert (
        "GPU 0 failed: an illegal memory access; finished work is kept"
        in run(*words, env={"FAULT_AFTER": 20}, status=1).stderr
    )
    assert 10 < run_json(*words)["reused"] < 25 and vectors("in.sqlite") == vectors("whole")
    assert query("in.sqlite", "SELECT DISTINCT device FROM timings ORDER BY 1") == [("Pretend 0",), ("Pretend 1",)]
    assert "running on the CPU: Pretend has compute capability 7.0" in run(*words, env={"CAPABILITY": 70}).stderr
    run(*words, "-o", "turing", env={"CAPABILITY": 75})
    assert query("turing", "SELECT device FROM timings")[0][0].startswith("Pretend")
