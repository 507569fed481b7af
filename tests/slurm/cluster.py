"""A real Slurm cluster of three nodes on loopback, which any user can start."""

import contextlib
import getpass
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path
from unittest import mock

from support import run_json

NODES = ("n1", "n2", "n3")
SETTINGS = """
ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmUser={user} SlurmdUser={user}
AuthType=auth/munge CredType=cred/munge AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1 ReturnToService=2 KillWait=3 GresTypes=gpu
MaxArraySize=50 PreemptType=preempt/partition_prio PreemptMode=REQUEUE
"""
NODE = "NodeName={} NodeHostname=localhost NodeAddr=127.0.0.1 Port={} CPUs=4 RealMemory=16000 Gres=gpu:2"
PARTITIONS = """
PartitionName=main Nodes=ALL Default=YES MaxTime=20
PartitionName=long Nodes=ALL MaxTime=2-0
PartitionName=third Nodes=n3 MaxTime=20
PartitionName=requeues Nodes=n3 MaxTime=20 PriorityTier=0
PartitionName=cancels Nodes=n3 MaxTime=20 PriorityTier=0 PreemptMode=CANCEL
PartitionName=closed Nodes=n1 State=DOWN
"""


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def slurm(*words):
    return subprocess.run([*map(str, words)], capture_output=True, text=True).stdout.strip()


def drain():
    wait_for(lambda: not slurm("squeue", "-h", "--all"), "an empty queue")


def states(database):
    return {job["name"]: job["state"] for job in run_json("slurm", "status", database)["jobs"]}


def jobs(database):
    return [number for _, number in json.loads(Path(f"{database}.shards/job.json").read_text())["jobs"]]


def stand_in(program, script):
    """Gives the variables under which a shell script takes the place of one of Slurm's commands."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin", program).write_text(f"#!/bin/sh\n{script}\n")
    Path("bin", program).chmod(0o755)
    return {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def stays_on_loopback():
    """The daemons listen on whatever the host's name stands for."""
    with contextlib.suppress(OSError):
        return socket.gethostbyname(socket.gethostname()).startswith("127.")


class Cluster:
    """Slurm's commands reach it for as long as it is entered. `changes` replace words of SETTINGS, or add to them."""

    def __init__(self, folder, *changes):
        self.folder, self.daemons = folder, {}
        port, *ports = free_ports(1 + len(NODES))
        words = [*SETTINGS.format(folder=folder, user=getpass.getuser(), port=port).split(), *changes]
        lines = [*{word.split("=")[0]: word for word in words}.values(), *map(NODE.format, NODES, ports), PARTITIONS]
        (folder / "slurm.conf").write_text("\n".join(lines))
        (folder / "gres.conf").write_text(
            "".join(f"Name=gpu File=/dev/{name} Flags=nvidia_gpu_env\n" for name in ("null", "zero"))
        )
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        folder.chmod(0o755)
        for name in ("state", *(f"spool-{node}" for node in NODES)):
            (folder / name).mkdir()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, SLURM_CONF=str(self.folder / "slurm.conf")))
            stack.callback(self.stop)
            files = [f"--{name}-file={self.folder / name}" for name in ("key", "pid", "seed")]
            self.start("munged", "munged", "-F", "-S", self.folder / "munge.sock", "--origin=127.0.0.1", *files)
            wait_for((self.folder / "munge.sock").exists, "munged")
            self.start("slurmctld", "slurmctld", "-D")
            wait_for(lambda: "UP" in slurm("scontrol", "ping"), "slurmctld")
            self.start_nodes(*NODES)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def start(self, name, program, *words):
        with (self.folder / f"{name}.out").open("a") as log:
            self.daemons[name] = subprocess.Popen([f"/usr/sbin/{program}", *words], stdout=log, stderr=log)

    def start_nodes(self, *nodes):
        for node in nodes:
            self.start(node, "slurmd", "-D", "-b", "-N", node)
        wait_for(lambda: slurm("sinfo", "-h", "-p", "main", "-o", "%t") == "idle", "idle nodes")

    def lose(self, node, task):
        """Kills the node's daemon, a task's process and the slurmstepd above that, as a power cut would."""
        step = int(Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()[1])
        assert Path(f"/proc/{step}/comm").read_text() == "slurmstepd\n"
        self.daemons[node].kill()
        self.daemons.pop(node).wait()
        for process in (step, task):
            os.kill(process, signal.SIGKILL)
        slurm("scontrol", "update", f"nodename={node}", "state=down", "reason=lost")  # spares the wait for a time-out

    def stop(self):
        for daemon in reversed(self.daemons.values()):
            daemon.terminate()
            daemon.wait()
