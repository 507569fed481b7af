"""Lists and tables of mutations."""

import pytest
from support import run, table, write

LIST = "M1A\nK2R:V4W\nF6F\n"


@pytest.fixture
def score(tiny, tmp_path):
    def scoring(mutations, *flags, **options):
        files = write(tmp_path / "wt.fa", {"wt": "MKLVEF"}), "--mutations", write(tmp_path / "m.csv", mutations)
        return run("score", *files, "--model", tiny, "--device", "cpu", *flags, **options)

    return scoring


def scores(done):
    return [float(row["score"]) for row in table(done.stdout)]


def test_scores_add_up_and_match_the_whole_scan(score, tiny):
    single, double, same = scores(score(LIST))
    scan = {
        row["mutation"]: float(row["score"])
        for row in table(run("score", "wt.fa", "--model", tiny, "--device", "cpu").stdout)
    }
    assert (single, double, same) == pytest.approx((scan["M1A"], scan["K2R"] + scan["V4W"], 0), abs=2e-6) and single


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,mutant,fitness\r\n1,M1A,0.5\r\n2,K2R:V4W,1\r\n3,F6F,\r\n,,\r\n",
        'sep=;\nnote;Mutant\n1,5;M1A\n"a;b";K2R:V4W\nx;F6F\n',
        '"note","mutant"\n"two\nlines, and ""quotes""","M1A"\n5" disk,"K2R:V4W"\n,F6F',
        "mutant\tx\rm1a\t1\r K2R:V4W\u00a0\t2\rF6=\t3\r".encode("utf-16"),
        "# a list\nM1A\n\nK2R,V4W\nWT",
        "A scan\n,Details\nid,mutant\n1,M1A\n2,K2R:V4W\n3,F6F\n",
        "M1A,0.5\nK2R/V4W,1\nF6F,2\n",
    ],
)
def test_ways_of_saving_them(text, score):
    assert scores(score(text)) == scores(score(LIST))


def test_an_offset_is_suggested_and_works(score):
    shifted = "mutant\nM24A\nK25R:V27W\nF29F\n"
    stderr = score(shifted, status=3).stderr
    assert "m.csv:2: M24A: " in stderr and "--offset 24" in stderr
    assert scores(score(shifted, "--offset", 24)) == scores(score(LIST))
    assert (
        "the wild type has K at position 2, not L; all the mutations fit with --offset 0"
        in score("L2A", status=3).stderr
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("M1A\nK2", 'm.csv:2: "K2" is not a substitution'),
        ("K2\nM1A", 'm.csv:1: "K2" is not a substitution'),
        ("M1A\nK2*", "m.csv:2: "),
        ("M1A\nW2A", "no --offset fits"),
        ("M1A:M1C", "position 1 twice"),
        ("M1J", "J is not an amino acid"),
        ("id,score\nM1A,3", "column named mutant"),
        ("mutant\n", "no mutations"),
        ('mutant\n"M1A\n', "never closed"),
    ],
)
def test_bad_mutations(text, cause, score):
    done = score(text, status=3)
    assert cause in done.stderr and not done.stdout


def test_the_wild_type_is_one_protein(tiny, tiny_dna, tmp_path):
    source = write(tmp_path / "two.fa", {"a": "MKLV", "b": "MKEF"})
    assert "two.fa:3" in run("score", source, "--model", tiny, status=3).stderr
    assert "protein model" in run("score", source, "--model", tiny_dna, status=2).stderr
