"""What differs from site to site: limits, sbatch's options and variables, and several clusters."""

import os
import re
import shutil
from pathlib import Path

import pytest
from cluster import drain, jobs, slurm, stand_in, states
from support import contents, proteins, run, write


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.fa", proteins([1000] * 200))  # 0.87 s of one core, by the estimate


@pytest.mark.parametrize(
    ("setting", "most", "status", "cause"),
    [
        ("SchedulerParameters=max_array_tasks=7", 7, 2, "max_array_tasks allows 7"),
        ("MaxJobCount=12", 10, 1, "room for 10 tasks"),  # Slurm stays below it, and the merge counts
    ],
)
def test_a_limit_is_found_before_the_split(setting, most, status, cause, new_cluster, tiny, source):
    words = ["slurm", "submit", source, "--model", tiny, "-o", "db"]
    with new_cluster(setting):
        for shards in (most + 1, 40):
            said = run(*words, "--shards", shards, "--", "--hold", status=status).stderr
            assert cause in said and "records in" not in said and os.listdir() == ["in.fa"]
        assert f"in {most} shards" in run(*words, "--task-time", "0.001s", "--", "--hold").stderr
        assert list(states("db").values()) == ["pending"] * (most + 1)


@pytest.mark.parametrize("quiet", ["-Q --hold", "--quiet -H", "--qui -H", "-HQ", "-QHpmain"])
def test_a_quiet_sbatch(quiet, submit, source):
    submit(source, "-o", "db", "--shards", 1, "--merge-sbatch=-Q", "--", *quiet.split())
    queue = sorted(slurm("squeue", "-h", "-o", "%F %r").splitlines(), key=lambda line: int(line.split()[0]))
    assert [line.split()[0] for line in queue] == jobs("db") and "JobHeld" in queue[0]


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE"])
def test_jobs_without_the_environment_find_the_model(variable, submit, embed, tiny, tmp_path):
    if os.geteuid():
        pytest.skip("only a slurmd of root's can make the environment for --export=NONE")
    home, commit = Path("it's $(a b)"), "1" * 40
    repository = home / "hub/models--lab--tiny"
    shutil.copytree(tiny, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    write(repository / "refs/main", commit)
    env = {"HF_HUB_CACHE": None, "HF_HUB_OFFLINE": 1, "HF_TOKEN": "hf_secret"}
    env[variable] = home if variable == "HF_HOME" else tmp_path / home / "hub"
    words = [write(tmp_path / "in.fa", proteins([20, 30])), "--model", "lab/tiny"]
    submit(*words, "-o", "db", "--shards", 1, "--plan-job", "--", "--export=NONE", "--chdir=/", env=env)
    drain()
    embed(*words, "-o", "single", env=env)
    assert contents("db") == contents("single")
    assert not any(b"hf_secret" in file.read_bytes() for file in Path("db.shards").iterdir())


@pytest.mark.parametrize(
    ("words", "plan", "merge"),
    [
        (["--plan-job", "--merge-sbatch=-H -p long"], ("12:00:00", "01:00:00"), ("12:00:00", "01:00:00")),
        (["--plan-job", "--merge-sbatch=-H"], ("00:20:00", "00:20:00"), ("00:20:00", "00:20:00")),
        (["--merge-sbatch=--part=long"], None, ("00:30:00", "00:30:00")),
        (["--merge-sbatch=-t 7"], None, ("00:07:00", "N/A")),
    ],
)
def test_the_plan_and_the_merge_get_the_time_that_they_need(words, plan, merge, submit, source):
    submit(source, "-o", "db", "--shards", 1, *words, "--", "--hold")
    limits = [re.findall(r"Time(?:Limit|Min)=(\S+)", slurm("scontrol", "show", "job", job)) for job in jobs("db")]
    assert tuple(limits[-1]) == merge and (not plan or tuple(limits[0]) == plan)


@pytest.mark.parametrize(
    ("words", "env", "shards"),
    [
        ("-- --gpus-per-socket=1 --sockets-per-node=1", {}, 1),
        ("-- --tres-per-task=cpu=1,gres/gpu:a100=1", {}, 1),
        ("-- --tres-per-task=cpu=2", {}, 3),
        ("-- --gres gpu", {}, 1),
        ("-- -HG1", {}, 1),
        ("--", {"SBATCH_GRES": "gpu:1"}, 1),
        ("--", {"SBATCH_GPUS_PER_NODE": "1"}, 1),
        ("-- --gres=none", {"SBATCH_GRES": "gpu:1"}, 5),
        ("-- --gres=gpu:0", {}, 5),
        ("--device cpu -- --gres=gpu:1", {}, 5),
    ],
)
def test_tasks_are_sized_for_the_device_that_they_get(words, env, shards, submit, source):
    # Slurm 22.05 has no --tres-per-task yet.
    path = stand_in(
        "sbatch",
        'for w; do shift; case $w in --tres-*) ;; *) set -- "$@" "$w";; esac; done\nexec /usr/bin/sbatch "$@"',
    )
    said = submit(source, "-o", "db", "--task-time", "0.2s", *words.split(), "--hold", env=env | path).stderr
    assert f"in {shards} shard" in said


def test_variables_for_the_tasks_outlast_the_shell_and_spare_the_merge(submit, source):
    submit(source, "-o", "db", "--shards", 1, "--", "--hold", env={"SBATCH_GRES": "gpu:1", "SBATCH_ARRAY_INX": "1-3"})
    first = sorted(slurm("squeue", "-h", "-r", "-o", "%j %K %b").splitlines())
    run("slurm", "cancel", "db")
    run("slurm", "resume", "db")
    assert sorted(slurm("squeue", "-h", "-r", "-o", "%j %K %b").splitlines()) == first
    assert first[0] == "fatseq-merge N/A N/A" and "gpu" in first[1] and len(first) == 2


# Slurm needs an accounting database to join clusters. This sends a command to the test cluster that it names, and takes
# the two in turn if it names both.
ROUTER = """
for w; do shift; case $w in --clusters=*) name=${w#*=};; *) set -- "$@" "$w";; esac; done
if [ "$name" = a,b ]; then case "$*" in *merge.sh) name=b;; *) name=a;; esac; fi
export SLURM_CONF=$PWD/$name.conf
case "$0 $*" in
*/sbatch\\ --parsable*) id=$(/usr/bin/sbatch "$@") && echo "$id;$name";;
*/squeue\\ *) echo "CLUSTER: $name"; exec /usr/bin/squeue "$@";;
*) exec "/usr/bin/${0##*/}" "$@";;
esac
"""


def test_two_clusters(submit, daemons, new_cluster, source):
    env = [stand_in(program, ROUTER) for program in ("sbatch", "squeue", "scancel", "sinfo", "scontrol")][0]
    Path("a.conf").symlink_to(daemons.folder / "slurm.conf")
    with new_cluster() as other:
        Path("b.conf").symlink_to(other.folder / "slurm.conf")
        submit(source, "-o", "db", "--shards", 2, "--", "--clusters=a,b", "--hold", env=env)
        array, merge = jobs("db")
        assert array.endswith(";a") and merge.endswith(";a") and not slurm("squeue", "-h")

        # As 0.1 could leave it: the merge is on the other cluster.
        stray = slurm("sbatch", "--parsable", "--hold", Path("db.shards/merge.sh").resolve())
        run_on_a = ["env", "SLURM_CONF=a.conf"]
        slurm(*run_on_a, "scancel", merge.removesuffix(";a"))
        description = Path("db.shards/job.json")
        description.write_text(description.read_text().replace(f'"{merge}"', f'"{stray};b"'))
        assert run("slurm", "status", "db", env=env).stdout.count("pending") == 3
        assert "cancelled 2 jobs" in run("slurm", "cancel", "db", env=env).stderr
        assert not slurm("squeue", "-h") and not slurm(*run_on_a, "squeue", "-h")
