"""A real one-node Slurm cluster on loopback, which any user can start."""

import contextlib
import getpass
import os
import socket
import subprocess
import time

SETTINGS = """
ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={ports[0]} SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmUser={user} SlurmdUser={user}
AuthType=auth/munge CredType=cred/munge AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1 ReturnToService=2 KillWait=3 GresTypes=gpu MaxArraySize=50
"""
NODES = """
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:2
PartitionName=main Nodes=n1 Default=YES State=UP MaxTime=20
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stays_on_loopback():
    """The daemons listen on whatever the host's name stands for."""
    with contextlib.suppress(OSError):
        return socket.gethostbyname(socket.gethostname()).startswith("127.")


@contextlib.contextmanager
def running_cluster(folder):
    settings = SETTINGS.format(folder=folder, user=getpass.getuser(), ports=[free_port(), free_port()])
    (folder / "slurm.conf").write_text("\n".join(settings.split()) + NODES)
    (folder / "gres.conf").write_text(
        "".join(f"Name=gpu File=/dev/{name} Flags=nvidia_gpu_env\n" for name in ("null", "zero"))
    )
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    folder.chmod(0o755)
    for name in ("state", "spool"):
        (folder / name).mkdir()
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    munge = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
    with contextlib.ExitStack() as stack:
        stack.callback(os.environ.pop, "SLURM_CONF")
        for program, *words in (
            ["munged", "-F", "-S", folder / "munge.sock", "--origin=127.0.0.1", *munge],
            ["slurmctld", "-D"],
            ["slurmd", "-D", "-N", "n1"],
        ):
            log = stack.enter_context((folder / f"{program}.out").open("w"))
            stack.callback(
                stack.enter_context(
                    subprocess.Popen([f"/usr/sbin/{program}", *words], stdout=log, stderr=log)
                ).terminate
            )
            wait_for((folder / "munge.sock").exists, "munged", 20)
        wait_for(lambda: slurm("sinfo", "-h", "-p", "main", "-o", "%t") == "idle", "an idle node", 60)
        yield
