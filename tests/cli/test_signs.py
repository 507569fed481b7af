"""Other spellings of what cases/ shows, and real sequences that must not be taken for any of it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, fasta, query, read_fasta, run, vectors, write
from test_cases import A, B, W


@pytest.fixture
def read(tiny, tmp_path):
    """Gives the id, the hash or None, and the note of each record, and the messages."""

    def reading(text, *flags):
        (tmp_path / "db").unlink(missing_ok=True)
        done = run("embed", write(tmp_path / "in", text), "-o", "db", "--model", tiny, "--layers", 0, *flags)
        return query("db", "SELECT id, seq_hash, note FROM records"), done.stderr

    return reading


def records_of(texts):
    return "".join(f">r{i}\n{text}\n" for i, text in enumerate(texts))


REPAIRED = {
    f"{W}\nCCCHHHHCCCCEECCCEEEC": W,
    f"{W}\nCCSHHHHTTSSEEGGGEEBC": W,
    f"{W}\nCCCHHHHCCCCEECCCEEEC\n98776543345667788899": W,
    f"{W}\n---HHHH----EE---EEE-": W,
    f"{W}\niiiiMMMMMMMMMMMMoooo": W,
    f"{W}\nnnnhhhhhhhccccOOOOOO": W,
    f"{W}\n0,0,0,0,1,1,1,1,0,0,0,0,1,1,1,1,0,0,0,0": W,
    "TYR GLY GLY PHE MET": "YGGFM",
    "TYRGLYGLYPHEMET": "YGGFM",
    "H-Tyr-Gly-Gly-Phe-Met-OH": "YGGFM",
    "Met Lys Thr Ala\n1       5\nTrp Leu": "MKTAWL",
    "DRVYIHPF-amide": "DRVYIHPF",
    "H2N-DRVYIHPF-COOH": "DRVYIHPF",
    "FITC-DRVYIHPF": "DRVYIHPF",
    "MKTA[MASK]LE": "MKTAXLE",
    "<mask> K T A <unk> L E": "XKTAXLE",
    "M#K#T#A#W#L#": "MKTAWL",
    f"'{W}'": W,
    f"{W},,,": W,
}


def test_what_is_repaired_has_a_note(read):
    found, _ = read(records_of(REPAIRED))
    clean, _ = read(records_of(REPAIRED.values()))
    assert [row[:2] for row in found] == [row[:2] for row in clean] and all("(line " in row[2] for row in found)


SKIPPED = {
    "placeholder": ["None", "N/A", "NA", "NULL", "missing", "SEQUENCE UNAVAILABLE", "No UTR is annotated for this one"],
    "missing '>'": [f"{A}\n{name}\n{B}" for name in ("sp|P1|X Y", "seq2", "insulin", "P01308", "lacZ", "&gt;b")],
    "joined chains": [f"{A}:\n{B}", f"{A}+{B}", f"{A},{B}"],
    "three-letter": ["Tyr-D-Ala-Gly-Phe-Met", "Tyr-Aib-Gly-Phe-Nle"],
    "label lines": [f"{W}\nSSSSSSSSSSSSSSOOOOO"],
    "annotation": ["CCCHHHHCCCCEECCCEEEC"],
}


@pytest.mark.parametrize("cause", SKIPPED)
def test_what_is_skipped_has_its_cause(cause, read):
    (*skipped, last), _ = read(records_of([*SKIPPED[cause], W]))
    assert [(digest, cause in note) for _, digest, note in skipped] == [(None, True)] * len(SKIPPED[cause]) and last[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"w\n{W}\n>a\n{A}\n", "in:2: this sequence is left out"),
        (f"#20,21\t1,1\n>101\t102\n{W}{A}\n", "joined chains"),
        (f">a\n{A}\n>rna\nCGCGAAUUCGCGAUAUGCCGUUAA\n", 'in:3: "rna": its letters look like nucleotides'),
        (f"id,sequence\nmy protein,{A}\n", "in:2: an id ends at its first space"),
    ],
)
def test_what_is_doubtful_is_told(text, message, read):
    assert message in read(text)[1]


def test_real_sequences_are_left_alone(read):
    texts = [
        f"{W}\n{'GGGGS' * 4}",
        f"{W}\nGGGGSGGGGSGGHHHHHHHH",
        f"{W}\n{'EAAAK' * 4}",
        f"{W}\n{W.lower()}",
        f"{W[:9]}{W[9:].lower()}\n{A}",
        *["GTTGT", "NAN", "NA", "ALAALA", "SER", "MET", "HHHHHH", "GATTACA", "YGGFM", "MKUO"],
    ]
    found, messages = read(records_of(texts))
    assert found == read(records_of(text.replace("\n", "").upper() for text in texts))[0]
    assert all(digest and not note for _, digest, note in found) and "in:" not in messages


def test_dots_in_an_alignment_stay_gaps(read):
    assert read(">a\nMKT.AWLED\n>b\nMKTgAW-ED\n")[0] == read(">a\nMKTAWLED\n>b\nMKTGAWED\n")[0]


@pytest.mark.parametrize(
    "name", ["human_swissprot_2021.fasta", "ecoli_k12_UP000000625.fasta", "prodigal_MIIJ01000039.faa"]
)
def test_proteomes_and_their_peptides_have_no_sign(name, data, tiny, tmp_path):
    source = data / f"protein/{name}.gz"
    sequences = [letters for _, letters in read_fasta(source)]
    peptides = re.sub("([KR])", r"\1 ", " ".join(sequences[:3000])).split()
    masked = {f"p{i}": re.sub("[QP]{2}.{9}", lambda found: found[0].lower(), s) for i, s in enumerate(sequences)}
    for path in source, write(tmp_path / "masked", fasta(masked, 80)), write(tmp_path / "cut", records_of(peptides)):
        stderr = run("check", path, "--model", tiny).stderr
        assert not re.search(r"\(line \d|records? with", stderr), stderr


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (f"Entry\tEntry Name\tSequence\na\tA_HUMAN\t{A}\nb\tB_HUMAN\t{B}\n", []),
        (f'name;seq\na;"{A[:9]}\n{A[9:]}"\nb;{B}\n', []),
        (f"key,heavy,light\na,{A},{W}\nb,{B},{W}\n", ["--id-column", "key", "--sequence-column", "Heavy"]),
        (f"{A}\ta\n{B}\tb\n", ["--id-column", 2, "--sequence-column", 1]),
        (f">P1;a\r\nINSULIN\r\n{A}*\r\nC;Accession: A1\r\n>F1;b\r\n\r\n{B[:10]} {B[10:]}\r\n*\r\n", []),
        (f'">a\n{A}"\n">b\n{B}"\n', []),
    ],
)
def test_other_layouts(text, flags, embed, tmp_path):
    embed(write(tmp_path / "clean", {"a": A, "b": B}))
    embed(write(tmp_path / "other", text), *flags)
    assert vectors("other.sqlite") == vectors("clean.sqlite")


def test_two_columns_of_sequences_are_ambiguous(tiny, tmp_path):
    source = write(tmp_path / "in", f"id,sequence,mutated_sequence\na,{A},{B}\n")
    assert "in:1: the columns" in run("embed", source, "--model", tiny, status=3).stderr


@pytest.mark.parametrize("name", ["c09-stockholm.sto", "c09-clustal.aln", "c09-genbank.gp"])
def test_the_advised_conversion_works(name, read, tiny):
    pytest.importorskip("Bio")
    source = ROOT / "tests/cli/cases" / name
    command = run("embed", source, "--model", tiny, status=3).stderr.split("FASTA of it: ")[1]
    subprocess.run(command.replace("FILE", str(source)).replace("python3", sys.executable), shell=True, check=True)
    assert read(Path("converted.fasta").read_text())[0][0][1] == read({"w": W})[0][0][1]
