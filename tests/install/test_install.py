"""The installed copy and the packages, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import FATSEQ, ROOT, environment, has_gpu, needs, proteins, vectors, write

BUILD = Path(FATSEQ).parent
pytestmark = pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(), reason="needs the build folder")


def call(*command, env=None, check=True):
    """Nothing of the build folder is on the library path."""
    changes = environment({"LD_LIBRARY_PATH": None} | (env or {}))
    done = subprocess.run([*map(str, command)], env=changes, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder):
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved prefix")


def from_tarball(folder):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ", "-B", folder)
    call("tar", "xf", *folder.glob("*.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


def from_deb(folder):
    needs("dpkg-shlibdeps"), needs("file")
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "DEB", "-B", folder)
    [package] = folder.glob("*.deb")
    assert "libhts" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, folder)
    return folder / "usr"


@pytest.mark.parametrize("install", [installed, from_tarball, from_deb])
def test_a_copy_works_by_itself(install, embed, tiny, tmp_path):
    prefix = install(tmp_path)
    (tmp_path / "link").symlink_to(prefix / "bin/fatseq")
    fatseq, source = tmp_path / "link", write(tmp_path / "a.fa", proteins([30, 1100]))
    call(fatseq, "embed", source, "--model", tiny, env={"CUDA_VISIBLE_DEVICES": ""})
    embed(source, "-o", "built.sqlite")
    assert vectors("a.sqlite") == vectors("built.sqlite")

    if (BUILD / "fatseq-hdf5.so").exists():
        call(fatseq, "export", "a.sqlite", "-o", "a.h5")
        assert list(h5py.File("a.h5")) == ["p0", "p1"]
    assert ("\nCUDA  " in call(fatseq, "doctor")) == (BUILD / "fatseq-cuda.so").exists()
    assert not any(str(BUILD) in call("ldd", module) for module in prefix.glob("lib*/fatseq/*.so"))
    for name in ("man/man1/fatseq.1", "bash-completion/completions/fatseq", "doc/fatseq/docs/embed.md"):
        assert (prefix / "share" / name).stat().st_size > 1000


def test_the_c_example_builds_against_the_installed_library(tmp_path):
    if not (BUILD / "fatseq-cuda.so").exists():
        pytest.skip("needs nvcc")
    nvcc = (BUILD / "CMakeCache.txt").read_text().split("CMAKE_CUDA_COMPILER:")[1].split("=")[1].split("\n")[0]
    call("cmake", "--install", BUILD, "--prefix", tmp_path)
    [libraries] = {library.parent for library in tmp_path.glob("lib*/libfatseq_attention.so")}
    flags = ["-Xcompiler=-Wall,-Wextra,-Werror", "-Iinclude", f"-L{libraries}", "-lfatseq_attention"]
    call(nvcc, ROOT / "examples/attention.c", *flags, "-o", "attention")
    said = call("./attention", env={"LD_LIBRARY_PATH": libraries}, check=has_gpu())
    assert ("mean of its own values" if has_gpu() else "CUDA") in said


def test_the_snakefile(embed, tiny, tmp_path):
    source = write(tmp_path / "my proteins.fa", proteins(range(10, 40)))
    options = ["--cores", 2, "-s", ROOT / "examples/Snakefile", "--config", f"input={source}", f"model={tiny}"]
    paths = {"PATH": f"{BUILD}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    call(sys.executable, "-m", pytest.importorskip("snakemake").__name__, *options, env=paths)
    embed(source, "-o", "single.sqlite")
    assert np.load("embeddings.npy").tobytes() == b"".join(vector for _, vector in vectors("single.sqlite"))
