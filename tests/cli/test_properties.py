"""Seeded property tests: the form of a file and the shape of a run change no bit of any vector."""

import gzip
import random

import pytest
from support import fasta, proteins, run, vectors, write, write_random_checkpoint


@pytest.mark.parametrize("seed", range(8))
def test_nothing_but_the_sequence_decides_its_vector(seed, device, tmp_path):
    rng = random.Random(seed)
    model = write_random_checkpoint(tmp_path / "model", 2, *rng.choice([(96, 6), (96, 4), (192, 6), (192, 3)]), seed)
    records = proteins([int(rng.lognormvariate(4, 1.5)) % 1500 + 1 for _ in range(40)], seed)
    flags = ["--model", model, "--device", device, "--pool", "mean,cls,max", "--layers", "1,2"]
    run("embed", write(tmp_path / "plain", records), *flags)

    names = rng.sample(list(records), 30)
    mixed = {name: "".join(rng.choice([c, c.lower()]) for c in records[name]) for name in names}
    content = fasta(mixed, rng.randint(1, 200)).replace("\n", rng.choice(["\n", "\r\n"])).encode()
    source = write(tmp_path / "other", gzip.compress(content) if rng.random() < 0.5 else content)
    run("embed", source, *flags, "--batch-tokens", rng.choice([1, 300, 5000]), "--threads", rng.randint(1, 5))

    plain = vectors("plain.sqlite")
    assert vectors("other.sqlite") == [row for name in names for row in plain if row[0] == name]
