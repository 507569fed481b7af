"""What fatseq and its build make of the machine that they are on."""

import subprocess

import pytest
from support import FATSEQ, ROOT, needs, run, write


@pytest.mark.parametrize(("given", "policy"), [(None, "PASSIVE"), ("active", "ACTIVE")])
def test_idle_threads_sleep_unless_told_otherwise(given, policy):
    env = {"OMP_WAIT_POLICY": given, "OMP_DISPLAY_ENV": "verbose", "GOMP_SPINCOUNT": None}
    shown = run("doctor", "--device", "cpu", env=env).stderr
    assert shown.count("DISPLAY ENVIRONMENT BEGIN") == 1 and policy in shown
    assert given or "GOMP_SPINCOUNT" not in shown or "GOMP_SPINCOUNT = '0'" in shown


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [("4:cpu,memory:", "memory/job", "memory.limit_in_bytes", "total_rss"), ("0::", "job", "memory.max", "anon")],
)
def test_a_control_group_limits_memory(line, folder, limit, used, tmp_path):
    """The kernel's files are stood in for, within a mount namespace of the test's own."""
    alone = [needs("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    (group := tmp_path / "groups" / folder).mkdir(parents=True)
    write(group / limit, f"{300 << 20}\n")
    write(group / "memory.stat", f"cache 999999999\n{used} {100 << 20}\n")
    write(tmp_path / "list", f"5:pids:/other\n{line}/job/step\n")
    script = 'mount --bind groups /sys/fs/cgroup && mount --bind list /proc/$$/cgroup || exit 77; exec "$@"'
    done = subprocess.run([*alone, "sh", "-c", script, "-", FATSEQ, "doctor", "--device", "cpu"], capture_output=True)
    if done.returncode == 77:
        pytest.skip("needs to mount")
    assert b"200 MiB" in done.stdout


@pytest.mark.parametrize(("release", "usable"), [("11.8", ""), ("12.0", ""), ("12.1", "ON"), ("13.0", "ON")])
def test_which_cuda_will_do(release, usable, tmp_path):
    nvcc = write(tmp_path / "nvcc", f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n")
    nvcc.chmod(0o755)
    script = write(tmp_path / "a.cmake", f'include("{ROOT}/cmake/find_nvcc.cmake")\nmessage("${{FATSEQ_NVCC_USABLE}}")')
    command = [needs("cmake"), f"-DCMAKE_CUDA_COMPILER={nvcc}", "-P", script]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stderr.strip() == usable
