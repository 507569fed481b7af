"""DNA: its letters, windows and BED regions."""

import gzip
import os
import subprocess

import h5py
import pytest
from support import (
    dna,
    fasta,
    pooled,
    proteins,
    query,
    residues,
    reverse_complement,
    run,
    run_json,
    table,
    vectors,
    write,
)

GENOME = {"chr1 first": dna(1000), "chr2": dna(130, 1) + "N" * 250 + dna(25, 2), "tiny": "ACG"}


def regions(database):
    return query(database, "SELECT id, start, stop FROM records ORDER BY ordinal")


def test_case_u_and_ambiguous_codes(embed_dna, tmp_path):
    letters = dna(60)
    records = {
        "plain": letters,
        "soft": letters.lower(),
        "rna": letters.replace("T", "U"),
        "n": letters + "NNN",
        "iupac": letters + "RYK",
    }
    assert embed_dna(write(tmp_path / "a.fa", records))["embedded"] == 2
    rows = query("a.sqlite", "SELECT strand, round(unknown_fraction * 63), note FROM records")
    assert rows[3:] == [("+", 3, None), ("+", 3, "3 letters read as N, first 'R' at base 61")]


def test_each_alphabet_names_a_model_that_fits(embed_dna, tiny, tiny_dna, tmp_path):
    protein, genome = write(tmp_path / "p.fa", proteins([30])), write(tmp_path / "g.fa", GENOME)
    assert "--model esm2-650m, or --alphabet dna" in run("embed", protein, "--model", tiny_dna, status=3).stderr
    assert (
        "--model nt-v2-100m, or --alphabet protein"
        in run("embed", genome, "--model", tiny, "--window", 99, status=3).stderr
    )
    assert sorted(os.listdir()) == ["g.fa", "p.fa"]
    assert embed_dna(protein, "--alphabet", "dna")["embedded"] == 1


@pytest.mark.parametrize(
    ("window", "step", "starts"),
    [
        (400, 400, [1, 401, 801]),
        (400, 300, [1, 301, 601]),
        (100, 450, [1, 451, 901]),
        (60, 500, [1, 501]),
        (2000, 5, [1]),
    ],
)
def test_windows_are_the_slices(window, step, starts, embed_dna, tmp_path):
    letters = GENOME["chr1 first"]
    embed_dna(write(tmp_path / "a.fa", {"c": letters}), "--window", window, "--step", step)
    assert regions("a.sqlite") == [("c", start, min(start + window - 1, 1000)) for start in starts]
    embed_dna(write(tmp_path / "b.fa", "".join(fasta({"c": letters[start - 1 :][:window]}) for start in starts)))
    assert vectors("a.sqlite") == vectors("b.sqlite")


def test_windows_do_not_depend_on_how_the_file_is_read(embed_dna, tmp_path):
    records = {"c": dna(200001) + "*", "d": "", "e": dna(70000, 1)}
    embed_dna(write(tmp_path / "a.fa", records), "--window", 600, "--step", 9973)
    embed_dna("-", "-o", "b", "--window", 600, "--step", 9973, input=gzip.compress(fasta(records, 10**6).encode()))
    assert vectors("b") == vectors("a.sqlite") and regions("b")[20:23] == [
        ("c", 199461, 200001),
        ("d", 1, 0),
        ("e", 1, 600),
    ]
    assert run_json("embed", "a.fa")["reused"] == 29


def test_windows_of_n_and_of_stray_characters_are_listed(tiny_dna, tmp_path):
    source = write(tmp_path / "a.fa", GENOME | {"odd": dna(150) + "%" + dna(100)})
    stderr = run("embed", source, "--model", tiny_dna, "--window", 100).stderr
    assert 'skipped "chr2:201-300": 100 of its 100 bases are unknown' in stderr
    assert "\"odd:101-200\": '%' at base 151 is not a base" in stderr and "repeat" not in stderr
    assert query("a.sqlite", "SELECT start, unknown_fraction FROM embeddings WHERE id = 'chr2'") == [
        (1, 0),
        (101, 0.7),
        (301, 0.8),
        (401, 0),
    ]
    assert "window 100, not 50" in run("embed", source, "--window", 50, status=2).stderr


def test_a_long_contig_without_windows_says_what_to_do(tiny_dna, tmp_path):
    source = write(tmp_path / "a.fa", {"long": "ACGT" * 400000, "gappy": "ACGTN" * 60000, "fine": dna(50)})
    assert run("embed", source, "--model", tiny_dna).stderr.count("--window") == 2


BED = "track name=x\nchr2\t0\t100\tfirst\t0\t+\n# note\nchr1\t500\t777\t=odd name\t0\t-\nchr1\t10\t20\n"


@pytest.mark.parametrize("kind", ["plain", "gzip", "indexed", "stale index"])
def test_bed_regions_in_their_own_order(kind, embed_dna, tmp_path):
    source = write(
        tmp_path / "g.fa", gzip.compress(fasta(GENOME).encode()) if kind == "gzip" else fasta(GENOME).lower()
    )
    if "index" in kind:
        write(
            tmp_path / "g.fa.fai",
            "chr1\t1000\t12\t60\t61\nchr2\t405\t1035\t60\t61\n" if kind == "indexed" else "chr1\t9\t0\t9\t10\n",
        )
        os.utime("g.fa.fai", None if kind == "indexed" else (0, 0))
    embed_dna(
        source, "--bed", write(tmp_path / "r.bed", BED), env={"TMPDIR": "/nowhere" if kind == "indexed" else tmp_path}
    )
    rows = query("g.sqlite", "SELECT id, start, stop, strand, name FROM embeddings")
    assert rows == [("chr2", 1, 100, "+", "first"), ("chr1", 501, 777, "-", "=odd name"), ("chr1", 11, 20, "+", None)]
    one, two = GENOME["chr1 first"], GENOME["chr2"]
    embed_dna(write(tmp_path / "b.fa", {"a": two[:100], "b": reverse_complement(one[500:777]), "c": one[10:20]}))
    assert [vector for _, vector in vectors("g.sqlite")] == [vector for _, vector in vectors("b.sqlite")]


@pytest.mark.parametrize(
    "text",
    [
        BED.replace("\n", "\r\n"),
        BED.encode("utf-16"),
        "chrom start end\nchr2  0 100\nchr1 500 777\nchr1 10 20",
        "chr2\t0.0\t100.0\nchr1\t500.0\t777.00\nchr1\t10\t20",
        gzip.compress(BED.encode(), mtime=0),
    ],
)
def test_ways_of_saving_a_bed_file(text, embed_dna, tmp_path):
    embed_dna(write(tmp_path / "g.fa", GENOME), "--bed", write(tmp_path / "r.bed", text))
    assert regions("g.sqlite") == [("chr2", 1, 100), ("chr1", 501, 777), ("chr1", 11, 20)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chr1\t5", "needs a contig, a start and an end"),
        ("chr1\t1.5\t500", "whole numbers"),
        ("chr1\t1e+02\t500", "scipen"),
        ("chr1\t1\t5\tx\t0\tplus", "strand"),
    ],
)
def test_a_bad_bed_line_is_named_before_any_work(line, cause, tiny_dna, tmp_path):
    bed = write(tmp_path / "r.bed", BED + line)
    stderr = run("embed", write(tmp_path / "g.fa", GENOME), "--bed", bed, "--model", tiny_dna, status=3).stderr
    assert "r.bed:6: " in stderr and cause in stderr and not os.path.exists("g.sqlite")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chr1\t990\t1001", 'past the end of "chr1" at 1,000'),
        ("1\t0\t5", "did you mean chr1?"),
        ("chr1\t-1\t5", "before the first base"),
        ("chr1\t5\t5", "not past the start"),
    ],
)
def test_a_bad_region_is_skipped_unless_all_are_bad(line, cause, tiny_dna, tmp_path):
    command = "embed", write(tmp_path / "g.fa", GENOME), "--model", tiny_dna, "--bed"
    assert cause in run(*command, write(tmp_path / "one.bed", line), status=3).stderr
    assert not os.path.exists("g.sqlite")
    stderr = run(*command, write(tmp_path / "r.bed", BED + line)).stderr
    assert "r.bed:6: skipped" in stderr and cause in stderr and len(vectors("g.sqlite")) == 3


def test_the_reverse_strand_has_its_rows_in_genome_order(embed_dna, tmp_path):
    embed_dna(
        write(tmp_path / "g.fa", GENOME), "--bed", write(tmp_path / "r.bed", "chr1\t100\t120\t.\t0\t-"), "--per-residue"
    )
    embed_dna(write(tmp_path / "b.fa", {"b": reverse_complement(GENOME["chr1 first"][100:120])}), "--per-residue")
    assert query("g.sqlite", "SELECT start, stop, row_span, dim FROM residue_embeddings") == [
        (101, 102, 1, 32),
        (103, 120, 6, 32),
    ]
    assert (residues("g.sqlite", 1, 2) == residues("b.sqlite", 1, 2)[::-1]).all()


def test_both_strands_give_a_sequence_and_its_reverse_the_same(embed_dna, tmp_path):
    embed_dna(
        write(tmp_path / "a.fa", {"a": dna(2000), "b": reverse_complement(dna(2000))}),
        "--strand",
        "both",
        "--context",
        "windows",
    )
    assert (pooled("a.sqlite", 1, 2) == pooled("a.sqlite", 2, 2)).all()


def test_answers_on_windows(embed_dna, tmp_path):
    embed_dna(write(tmp_path / "g.fa", GENOME), "--window", 120, "--per-residue")
    assert [row["start"] for row in table(run("get", "g.sqlite", "chr2").stdout)] == ["1", "361"]
    assert [row["start"] for row in table(run("get", "g.sqlite", "chr1:100-300", "--pool", "mean").stdout)] == [
        "1",
        "121",
        "241",
    ]
    assert [(row["start"], row["stop"]) for row in table(run("get", "g.sqlite", "chr1:118-122").stdout)] == [
        ("115", "120"),
        ("121", "126"),
    ]
    assert "no region" in run("get", "g.sqlite", "chr1:5000-6000", status=3).stderr
    run("export", "g.sqlite", "-o", "x.h5", "--per-residue")
    with h5py.File("x.h5") as file:
        assert list(file["chr1:961-1000"].attrs["starts"]) == [*range(961, 997, 6), *range(997, 1001)]
    piece = write(tmp_path / "q.fa", {"q": GENOME["chr1 first"][240:360]})
    [hit] = table(run("search", "g.sqlite", piece, "-k", 1, "--device", "cpu").stdout)
    assert (hit["target"], hit["target_start"], hit["target_stop"], hit["score"]) == ("chr1", "241", "360", "1.000000")
    embed_dna(write(tmp_path / "other.fa", {"chr1": dna(50, 9)}), "-o", "g.sqlite")
    assert "ambiguous" in run("get", "g.sqlite", "chr1", status=3).stderr


def test_real_genomes_in_windows(embed_dna, data):
    genome = embed_dna(data / "dna/c_diphtheriae_NCTC11397.fna.gz", "--window", 1200, "--layers", 0)
    assert (genome["read"], genome["skipped"]) == (2054, 0)
    contig = embed_dna(data / "dna/contig_MIIJ01000039.fna.gz", "--window", 1200, "--layers", 1)
    assert contig["read"] == 725 and contig["skipped"] > 300 and contig["embedded"] > 300


@pytest.mark.skipif("FATSEQ_TEST_SANITIZED" in os.environ, reason="the sanitizers hold on to freed memory")
def test_a_record_of_300_mb_streams(embed_dna):
    with subprocess.Popen(
        "echo '>chr'; yes ACGTTGCATGCCGTAACGGTCAGTCCATGACTTGACCATGA | head -c 307317000",
        shell=True,
        stdout=subprocess.PIPE,
    ) as feed:
        summary = embed_dna("-", "-o", "db", "--window", 600, "--step", 10**6, stdin=feed.stdout)
    assert summary["read"] == 300


@pytest.mark.parametrize("length", [2**31 + 60, 2**32 + 60])
def test_a_contig_too_long_for_an_int(length, embed_dna, tmp_path):
    lines = length // 60
    with open("g.fa", "wb") as sparse:
        sparse.write(b">big\n")
        sparse.seek(5 + 61 * (lines - 1))
        sparse.write(f"{dna(60)}\n{dna(length % 60, 1)}\n".encode())
    write(tmp_path / "g.fa.fai", f"big\t{length}\t5\t60\t61\n")
    embed_dna("g.fa", "--bed", write(tmp_path / "r.bed", f"big\t{60 * (lines - 1)}\t{length}\n"))
    embed_dna(write(tmp_path / "b.fa", {"big": dna(60) + dna(length % 60, 1)}))
    assert regions("g.sqlite") == [("big", 60 * (lines - 1) + 1, length)] and vectors("g.sqlite") == vectors("b.sqlite")
    past = write(tmp_path / "past.bed", f"big\t{length - 9}\t{length + 1}\n")
    assert f"at {length:,}" in run("embed", "g.fa", "--bed", past, status=3).stderr
