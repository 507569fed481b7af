"""Nodes that go away, commands that are killed, writes that fail, and an upgrade in mid-run."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest
from cluster import drain, jobs, slurm, stand_in, states, wait_for
from support import FATSEQ, contents, failing_disk, fasta, proteins, query, run, write


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.fa", proteins([20, 30, 40, 1500]))


@contextlib.contextmanager
def stalled(shard):
    """Lets a held task go, and gives it only half of its piece. Yields once it has stored some of that.

    A task stores nothing before it has read some thousands of records.
    """
    piece, database = Path(f"db.shards/{shard}.fa.gz"), Path(f"db.shards/{shard}.sqlite")
    whole = piece.rename("whole").read_bytes()
    os.mkfifo(piece)

    def has_vectors():
        with contextlib.suppress(sqlite3.OperationalError):
            return database.exists() and query(database, "SELECT count(*) FROM embeddings") != [(0,)]

    with (
        open(piece, "r+b", buffering=0) as pipe,
        subprocess.Popen(["head", "-c", f"{len(whole) // 2}", "whole"], stdout=pipe) as feeder,
    ):
        try:
            slurm("scontrol", "release", jobs("db")[0])
            wait_for(has_vectors, f"the first vectors of shard {shard}")
            Path("whole").replace(piece)
            yield
        finally:
            feeder.kill()


def test_a_node_lost_in_mid_run(submit, daemons, embed, tmp_path):
    source = write(tmp_path / "in.fa", proteins([50] * 45000))
    trace = "s/^exec/echo $SLURMD_NODENAME $$ >>ran.$SLURM_ARRAY_TASK_ID; &/"  # a task tells its node and its process
    env = stand_in(
        "sbatch", f"case $* in *task.sh) sed -i '{trace}' db.shards/task.sh;; esac\nexec /usr/bin/sbatch \"$@\""
    )
    submit(source, "-o", "db", "--shards", 3, "--threads", 1, "--", "--hold", "--cpus-per-task=4", env=env)
    with stalled(1):
        node, process = Path("ran.1").read_text().split()
        daemons.lose(node, int(process))
    try:
        drain()
    finally:
        daemons.start_nodes(node)
    assert Path("ran.1").read_text().split()[2] != node
    embed(source, "-o", "single")
    assert contents("db") == contents("single")
    assert query("db", "SELECT outcome FROM runs WHERE shard = '1/3'") == [(None,), ("done",)]


def test_jobs_wait_for_a_drained_node(submit, embed, source):
    slurm("scontrol", "update", "nodename=n3", "state=drain", "reason=repairs")
    try:
        words = [source, "-o", "db", "--shards", 2, "--merge-sbatch=-p third", "--", "-p", "third"]
        assert "configuration is not available" in submit(*words, "--gres=gpu:3", status=1).stderr
        assert "will wait" in submit(*words).stderr
        assert set(states("db").values()) == {"pending"} and set(slurm("squeue", "-h", "-o", "%F").split()) == set(
            jobs("db")
        )
    finally:
        slurm("scontrol", "update", "nodename=n3", "state=resume")
    drain()
    embed(source, "-o", "single")
    assert contents("db") == contents("single")


@pytest.mark.parametrize("partition", ["requeues", "cancels"])
def test_preemption(partition, submit, embed, tmp_path):
    source = write(tmp_path / "in.fa", proteins([50] * 15000))
    submit(source, "-o", "db", "--shards", 1, "--", "--hold", "-p", partition)
    with stalled(0):
        slurm("sbatch", "--wait", "-p", "third", "-c", 4, "--wrap=true")
    drain()
    if partition == "cancels":
        assert states("db")["0"] in ("stopped", "killed") and states("db")["merge"] == "failed"
        run("slurm", "resume", "db")
        slurm("scontrol", "release", jobs("db")[2])
        drain()
    embed(source, "-o", "single")
    assert contents("db") == contents("single")


def test_a_number_that_another_job_has_now(submit, source):
    submit(source, "-o", "other", "--shards", 1, "--", "--hold")
    strangers = [*jobs("other"), slurm("sbatch", "--parsable", "--hold", "--wrap=true")]
    submit(source, "-o", "db", "--shards", 1, "--", "--hold")
    for job in reversed(jobs("db")):
        slurm("scancel", job)
    file = Path("db.shards/job.json")
    file.write_text(
        json.dumps(
            json.loads(file.read_text()) | {"jobs": list(zip(["task", "merge", "merge"], strangers, strict=True))}
        )
    )
    assert set(states("db").values()) == {"not started"}
    assert "cancelled 0 jobs" in run("slurm", "cancel", "db").stderr
    assert "1 task" in run("slurm", "resume", "db").stderr
    assert set(strangers) < set(slurm("squeue", "-h", "-o", "%F").split())


def test_a_site_that_submits_a_copy_of_the_script(submit, source):
    env = stand_in(
        "sbatch",
        'for w; do shift; case $w in *.sh) exec <"$w";; *) set -- "$@" "$w";; esac; done\nexec /usr/bin/sbatch "$@"',
    )
    submit(source, "-o", "db", "--shards", 1, "--", "--hold", env=env)
    assert "cancelled 2 jobs" in run("slurm", "cancel", "db").stderr and not slurm("squeue", "-h")


def test_a_submit_killed_while_it_splits(submit, tiny, source):
    words = [FATSEQ, "slurm", "submit", "-", "--model", tiny, "-o", "db", "--shards", "3"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as first:
        while not os.path.exists("db.shards/2.fa.gz"):
            first.stdin.write(fasta(proteins([500] * 1000)).encode())
        assert "another fatseq" in submit(source, "-o", "db", "--shards", 2, status=1).stderr
        first.kill()
    submit(source, "-o", "db", "--shards", 2, "--", "--hold")
    assert {*os.listdir("db.shards")} == {"0.fa.gz", "1.fa.gz", "job.json", "lock", "merge.sh", "plan.state", "task.sh"}


def test_a_plan_starts_over_after_a_kill(submit, embed, source):
    submit(source, "-o", "db", "--shards", 2, "--plan-job", "--merge-sbatch=--hold")
    write(Path("db.shards/1.fa.gz"), b"\x1f\x8b half a block")
    write(Path("db.shards/plan.state"), "running 0.5 1\n")
    slurm("scontrol", "release", *jobs("db"))
    drain()
    embed(source, "-o", "single")
    assert contents("db") == contents("single")


def test_a_folder_of_something_else_is_not_cleared(submit, source):
    os.mkdir("db.shards")
    shutil.copy(source, "db.shards/0.fa.gz")
    assert "in the way" in submit(source, "-o", "db", "--shards", 1, status=2).stderr
    assert os.listdir("db.shards") == ["0.fa.gz"]


def test_a_submit_killed_before_it_saves_a_job(submit, source):
    env = stand_in("sbatch", '/usr/bin/sbatch "$@"; case "$*" in *task.sh) kill -9 $PPID;; esac')
    words = [source, "-o", "a\nb c", "--shards", 2, "--", "--hold"]
    submit(*words, env=env, status=-signal.SIGKILL)
    array = slurm("squeue", "-h", "-o", "%F")
    assert "task" not in run("slurm", "resume", "a\nb c").stderr
    assert f"afterany:{array}" in slurm("squeue", "-h", "-n", "fatseq-merge", "-o", "%E")
    shutil.rmtree("a\nb c.shards")
    assert "an earlier submission" in submit(*words, status=2).stderr


def test_every_failed_write_of_a_submit_is_told(submit, source):
    for call in itertools.count(1):
        env = failing_disk(".shards/", call)
        done = submit(source, "-o", f"{call}", "--shards", 1, "--", "--hold", env=env, status=None)
        if "made to fail" not in done.stderr:
            break
        if done.returncode == 0:  # only the release of a lock, through which nothing was written, may fail unseen
            assert "made to fail: close" in done.stderr and slurm("squeue", "-h")
            run("slurm", "cancel", f"{call}")
            wait_for(lambda: not slurm("squeue", "-h"), "the cancellation")
            continue
        assert done.returncode == 1 and "Input/output error" in done.stderr and not slurm("squeue", "-h"), done.stderr
        assert os.path.exists(f"{call}.shards/job.json") == ("slurm resume" in done.stderr)
    assert done.returncode == 0 and call > 10


def test_shards_stay_unless_the_merge_succeeds(submit, embed, source, tmp_path):
    submit(source, "-o", "db", "--shards", 2, "--merge-sbatch=--hold")
    wait_for(lambda: states("db") == {"0": "done", "1": "done", "merge": "pending"}, "the tasks")
    embed(write(tmp_path / "other.fa", proteins([9])), "-o", "db")
    assert "there already" in run("slurm", "merge", "db", status=2).stderr
    assert os.path.exists("db.shards/0.sqlite") and os.path.exists("db.shards/1.sqlite")


def test_a_run_of_the_first_release_keeps_full_context(submit, embed, tiny, source):
    """The folder is as 0.1 wrote it, for a plan that has not started."""
    (folder := Path("db.shards").resolve()).mkdir()
    job = {"shards": 2, "throttle": 0, "merges": True, "plans_in_job": True, "cancelled": False, "merge_minutes": 720}
    write(folder / "job.json", json.dumps(job | {"task_options": [], "side_options": [], "jobs": []}))
    for kind, words in {"plan": f"{source} --model={tiny}", "task": f"--model={tiny}", "merge": ""}.items():
        write(folder / f"{kind}.sh", f"#!/bin/sh\nexec {FATSEQ} slurm {kind} {folder.with_suffix('')} {words}\n")
    run("slurm", "resume", "db")
    drain()
    embed(source, "-o", "single", "--context", "full")
    assert contents("db") == contents("single")


def test_a_new_run_has_the_default_context(submit, embed, source):
    submit(source, "-o", "db", "--shards", 2)
    drain()
    embed(source, "-o", "single")
    assert contents("db") == contents("single")
