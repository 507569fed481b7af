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
        "p.(Met1Ala)\nNP_1.1:p.[Lys2Arg;Val4Trp]\np.Phe6=\n",
        "# Accession: urn\naccession,hgvs_nt,hgvs_pro\nurn#1,NA,p.Met1Ala\nurn#2,NA,p.[Lys2Arg;Val4Trp]\nurn#3,NA,_sy",
        "MET1ALA\nK2R + V4W\nwildtype\n",
        "aa_substitutions\tn\nM1A\t1\nK2R V4W\t2\nF6F\t0\n",
        "fitness,mutant\n1,M1A\n2,K2R,V4W\n3,F6F\n",
        "id,sequence\na,aklvef\nb,MRLWEF*\nc,MKLVEF\n",
    ],
)
def test_ways_of_saving_them(text, score):
    assert scores(score(text)) == scores(score(LIST))


@pytest.mark.parametrize(
    "text",
    [
        "position,wildtype,mutant\n2,K,R\n4,V,W\n",
        "pos\twt_aa\tmut_aa\n2.0\tLys\tArg\n4.0\tVal\tTrp\n",
        "site;amino_acid\n2;R\n4;W\n",
    ],
)
def test_separate_columns(text, score):
    assert scores(score(text)) == scores(score("K2R\nV4W"))


@pytest.mark.parametrize(
    "change",
    [
        "K2*",
        "K2X",
        "K2-",
        "K2_",
        "K2stop",
        "K2del",
        "ΔK2",
        "p.Lys2Ter",
        "p.Lys2AlafsTer5",
        "p.Lys2_Val4del",
        "p.Lys2_Leu3insGly",
        "p.Lys2delinsAla",
        "p.Lys2dup",
        "p.Met1?",
        "M1A:K2*",
        "NA",
    ],
)
def test_what_has_no_score_is_counted(change, score):
    done = score(f"M1A\n{change}\nV4W")
    assert [row["score"] == "NA" for row in table(done.stdout)] == [False, True, False]
    assert "no score for 1 row" in done.stderr and "on line 2" in done.stderr


def test_a_substitution_in_the_next_column_is_told_of(score):
    assert 'm.csv:2: "V4W" is in another column' in score("mutant,fitness,note\nK2R,V4W,0.3\n").stderr


@pytest.mark.parametrize("column", ["second", 2])
def test_a_named_column_and_the_others_kept(column, score):
    text = 'mutant,second,score,note\nM1A,K2R,-0.5,"=1+1\tx"\nM1A,K2*,1e-3,\n'
    first, second = table(score(text, "--mutation-column", column, "--keep-columns").stdout)
    assert float(first.pop("score")) == scores(score("K2R"))[0] and second["score"] == "NA"
    assert first == {"mutation": "K2R", "mutant": "M1A", "second": "K2R", "input_score": "-0.5", "note": "%3D1+1%09x"}


def test_a_range_of_positions(tiny, tmp_path):
    command = "score", write(tmp_path / "wt.fa", {"wt": "MKLVEF"}), "--model", tiny, "--device=cpu", "--offset", 11
    assert table(run(*command, "--positions", "12-13").stdout) == table(run(*command).stdout)[19:57]
    assert "numbered 11-16" in run(*command, "--positions", "2-3", status=2).stderr


def test_an_offset_is_suggested_and_works(score):
    shifted = "mutant\nM24A\nK25R:V27W\nF29F\n"
    stderr = score(shifted, status=3).stderr
    assert "m.csv:2: M24A: " in stderr and "--offset 24" in stderr
    assert scores(score(shifted, "--offset", 24)) == scores(score(LIST))
    assert "the wild type has K at position 2, not L; no --offset fits" in score("L2A", status=3).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("M1A\nK2", 'm.csv:2: "K2" is not a substitution'),
        ("K2\nM1A", 'm.csv:1: "K2" is not a substitution'),
        ("M1A\nW2A", "1 of the 2 mutations fit"),
        ("M1A\tK2R\nV4W\tF6A", 'm.csv:1: "K2R" is in an extra cell'),
        ("M1A and K2R", "extra cell"),
        ("M1A\nc.4A>G", "a change of bases"),
        ("foo,bar\nx,M1A", '--mutation-column to name another; line 1 has the columns "foo", "bar"'),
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
