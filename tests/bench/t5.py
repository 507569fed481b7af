"""Times a model of ProtT5's shape, with random weights, beside transformers in fp16 and the bare cuBLAS products.

python tests/bench/t5.py [--every N]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import T5Config, T5EncoderModel

sys.path.insert(0, str(Path(__file__).parents[1]))
from outside import write_t5_vocabulary  # noqa: E402
from support import read_fasta, run, write  # noqa: E402

from model import PROTEOME, TITIN, bare_product_seconds, best_seconds, fatseq  # noqa: E402

SHAPE = {"vocab_size": 128, "d_model": 1024, "d_kv": 128, "num_heads": 32, "d_ff": 16384, "num_layers": 24}
LONGEST = 5000
PEER_TOKENS = 16384  # in a batch, whose bias takes 5 GB at the longest


def measure(folder: Path, every: int) -> None:
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = T5EncoderModel(T5Config(**SHAPE)).eval().half()  # type: ignore[arg-type]
    model.save_pretrained(folder)
    write_t5_vocabulary("prott5", folder)
    time.sleep(2)  # fatseq remembers the hash only of a file that has settled
    run("models", "fetch", folder)

    records = {name: letters for name, letters in read_fasta(PROTEOME) if len(letters) <= LONGEST}
    titin = fatseq(TITIN, folder, "--device", "cuda", "--context", "full")
    print(f"titin: {titin['longest']:.2f} s in {titin['peak_gpu_memory'] / 2**30:.2f} GiB", flush=True)
    ours = fatseq(write(folder / "human.fa", records), folder, "--device", "cuda")
    peers = {}
    for attention in ("eager", "sdpa"):
        peer = T5EncoderModel.from_pretrained(folder, dtype=torch.half, attn_implementation=attention)
        peers[attention] = best_seconds(peer.half().cuda(), list(records.values()), PEER_TOKENS, every)
        print(f"transformers with {attention} attention: {peers[attention]:.1f} s", flush=True)
    theirs = min(peers.values())
    bare = bare_product_seconds(model, ours["residues"] + ours["embedded"], PEER_TOKENS)
    print(f"{len(records)} proteins: fatseq {ours['wall']:.1f} s, transformers {theirs:.1f} s,", end=" ")
    print(f"a ratio of {theirs / ours['wall']:.2f}; the bare products {bare:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=44, help="how sparsely to sample the peer's work")
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name), parser.parse_args().every)
