"""Seeded property tests: the form of a file and the shape of a run change no bit of any vector."""

import csv
import gzip
import io
import random

import pytest
from support import AMINO_ACIDS, dna, fasta, proteins, query, run, table, vectors, write, write_random_checkpoint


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


def saved(rng, columns):
    """A table in any order of columns, with any separator, quoting, line end and encoding, and perhaps an index."""
    count = len(next(iter(columns.values())))
    columns = columns | {"remark": [rng.choice(["", "a, b; c", 'the "one"', "é"]) for _ in range(count)]}
    titles = rng.sample(list(columns), len(columns))
    rows = [[rng.choice([str.lower, str.upper, str.title])(title) for title in titles]]
    rows += zip(*(columns[title] for title in titles), strict=True)
    rows = [[i or "", *row] for i, row in enumerate(rows)] if rng.random() < 0.5 else rows
    text = io.StringIO()
    style = {"delimiter": rng.choice(",;\t"), "lineterminator": rng.choice(["\n", "\r\n"])}
    csv.writer(text, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **style).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "latin-1"]))


@pytest.mark.parametrize("seed", range(12))
def test_a_table_gives_what_the_plain_file_gives(seed, tiny, embed, embed_dna, tmp_path):
    rng = random.Random(seed)
    records = proteins([rng.randint(5, 90) for _ in range(12)], seed)
    embed(write(tmp_path / "plain", records))
    embed(write(tmp_path / "table", saved(rng, {"id": list(records), "sequence": list(records.values())})))
    assert vectors("table.sqlite") == vectors("plain.sqlite")

    ids = rng.sample(list(records), 5)
    run("export", "plain.sqlite", "--ids", write(tmp_path / "ids", saved(rng, {"id": ids})), "-o", "x.tsv")
    assert [row["id"] for row in table((tmp_path / "x.tsv").read_text())] == ids

    wild_type = records["p0"]
    changes = [
        [f"{wild_type[at]}{at + 1}{rng.choice(AMINO_ACIDS)}" for at in rng.sample(range(5), rng.randint(1, 3))]
        for _ in range(6)
    ]
    command = "score", write(tmp_path / "wt", {"wt": wild_type}), "--model", tiny, "--device=cpu", "--mutations"
    plain = write(tmp_path / "list", "\n".join(map(":".join, changes)))
    other = write(tmp_path / "scan", saved(rng, {"mutant": list(map(rng.choice(":,;+/ _-").join, changes))}))
    assert len({tuple(row["score"] for row in table(run(*command, path).stdout)) for path in (plain, other)}) == 1

    regions = [(start, start + rng.randint(10, 90), rng.choice("+-")) for start in rng.sample(range(1, 200), 6)]
    starts, ends, strands = zip(*regions, strict=True)
    widths = [end - start + 1 for start, end, _ in regions]
    ranges = {"seqnames": ["c"] * 6, "start": starts, "end": ends, "width": widths, "strand": strands}
    embed_dna(write(tmp_path / "genome", {"c": dna(300)}), "--bed", write(tmp_path / "ranges", saved(rng, ranges)))
    assert query("genome.sqlite", "SELECT start, stop, strand FROM embeddings") == regions


@pytest.mark.parametrize("seed", range(4))
def test_label_lines_are_left_out_at_any_wrap(seed, embed, tmp_path):
    rng = random.Random(seed)
    records, text = proteins([rng.randint(30, 300) for _ in range(30)], seed), ""
    for name, letters in records.items():
        classes = rng.choice(["HEC", "ioM", "01", "OD"])
        labels = "".join(classes[run % len(classes)] * rng.randint(3, 12) for run in range(100))[: len(letters)]
        width = rng.choice([60, 80, 1000])
        text += fasta({name: letters}, width) + fasta({"": labels}, width)[2:]
    embed(write(tmp_path / "plain", records))
    embed(write(tmp_path / "labelled", text))
    assert vectors("labelled.sqlite") == vectors("plain.sqlite")
