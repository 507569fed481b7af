"""get, export, search and sql."""

import json
import os
import resource
import sqlite3
from urllib.parse import unquote

import h5py
import numpy as np
import pytest
from safetensors import safe_open
from support import needs, pooled, proteins, query, residues, run, run_json, table, write, write_random_checkpoint

ODD_IDS = ["a/b", "=SUM(A1)", 'say"hi"', "50%41", ".", "é", "@2", "-x", "chr1:5-9"]
IDS = ["sp|P69905|HBA_HUMAN", "tr|Q00001|X_HUMAN", "plain", "chr1", *ODD_IDS]
RECORDS = dict(zip(IDS, proteins([600, 1100, *range(20, 31)]).values(), strict=True))


@pytest.fixture(scope="module")
def db(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    source = write(folder / "in.fa", RECORDS | {"twin one": "MKLV", "twin two": "MKEF", "empty": "", " ": "WWPQ"})
    run("embed", source, "-o", folder / "db", "--model", tiny, "--layers", "1,2", "--pool", "mean,max", "--per-residue")
    return folder / "db"


def numbers(rows):
    return np.array([[row[f"d{i}"] for i in range(32)] for row in rows], "f4")


def matrix(db, layer=2, pooling="mean"):
    rows = query(db, "SELECT vector FROM embeddings WHERE layer = ? AND pooling = ? ORDER BY ordinal", layer, pooling)
    return np.stack([np.frombuffer(vector, "<f4") for (vector,) in rows])


# get


def test_get_by_id_accession_and_ordinal(db):
    rows = table(run("get", db, "plain", "P69905", "@15", "chr1:5-9", "@2", "%3DSUM(A1)").stdout)
    assert [int(row["ordinal"]) for row in rows] == [3, 1, 15, 13, 11, 6]
    assert (numbers(rows) == matrix(db)[[2, 0, 14, 12, 10, 5]]).all()
    [row] = run_json("get", db, "Q00001", "--layer", 1, "--pool", "max")
    assert row["beyond_trained_length"] and (np.float32(row["vector"]) == pooled(db, 2, 1, "max")).all()


def test_a_layer_counts_from_the_end_too(db):
    for negative, layer in ((-1, 2), (-2, 1)):
        assert run("get", db, "plain", "--layer", negative).stdout == run("get", db, "plain", "--layer", layer).stdout


def test_get_a_range(db):
    rows = table(run("get", db, "Q00001:250-1,030").stdout)
    assert [int(row["start"]) for row in rows] == list(range(250, 1031))
    assert (numbers(rows) == residues(db, 2, 2)[249:1030]).all()
    [mean] = table(run("get", db, "Q00001:250-1030", "--mean").stdout)
    assert (mean["start"], mean["stop"]) == ("250", "1030")
    np.testing.assert_allclose(numbers([mean])[0], numbers(rows).mean(0), atol=1e-5)
    assert len(table(run("get", db, "plain", "--per-residue").stdout)) == 20


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("twin", 3, "@14 (twin, line"),
        ("P69906", 3, "did you mean sp|P69905|HBA_HUMAN"),
        ("p69905", 3, "did you mean sp|P69905|HBA_HUMAN"),
        ("plain zzz", 3, "its ids are like"),
        ("empty", 3, "skipped: the sequence is empty"),
        ("plain:0-5", 3, "within 1-20"),
        ("plain:5-21", 3, "within 1-20"),
        ("plain:9-5", 3, "within 1-20"),
        ("plain --layer 0", 2, "it has 1,2"),
        ("plain --layer 1,2", 2, "one layer at a time"),
        ("plain --layer -3", 2, "no layer -3; it has 1,2"),
        ("plain --pool cls", 2, "it has mean,max"),
    ],
)
def test_what_get_refuses(words, status, advice, db):
    done = run("get", db, *words.split(), status=status)
    assert advice in done.stderr and not done.stdout


def test_a_range_needs_rows(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([30])))
    assert "--per-residue" in run("get", "a.sqlite", "p0:1-5", status=2).stderr


# export


def labels(name="x.ids.tsv"):
    with open(name) as file:
        return table(file.read())


def test_every_format_holds_the_same(db):
    for suffix in ("npy", "tsv", "safetensors", "h5"):
        assert "left out 1 record" in run("export", db, "-o", f"x.{suffix}").stderr
    assert sorted(os.listdir()) == ["x.h5", "x.ids.tsv", "x.npy", "x.safetensors", "x.tsv"]
    ids = [*IDS, "twin", "twin", ""]
    assert (np.load("x.npy") == matrix(db)).all() and (numbers(labels("x.tsv")) == matrix(db)).all()
    assert [unquote(row["id"]) for row in labels()] == ids == [unquote(row["id"]) for row in labels("x.tsv")]
    assert not any(row["id"].startswith(tuple("=+-@")) or '"' in row["id"] for row in labels())
    assert [row["beyond_trained_length"] for row in labels()[:3]] == ["0", "1", "0"]
    with safe_open("x.safetensors", "np") as file:
        assert (file.get_tensor("embeddings") == matrix(db)).all() and file.metadata()["layers"] == "1,2"
    with h5py.File("x.h5") as file:
        assert [dataset.attrs.get("id", name) for name, dataset in file.items()] == ids
        assert (np.stack([dataset[:] for dataset in file.values()]) == matrix(db)).all()
        assert file[IDS[1]].attrs["beyond_trained_length"] == 1 and "a%2Fb" in file and "twin@15" in file


def test_per_residue_export(db):
    for suffix in ("npy", "h5"):
        run("export", db, "-o", f"x.{suffix}", "--per-residue", "--layer", 1)
    assert (np.load("x.npy")[600:1700] == residues(db, 2, 1)).all() and len(np.load("x.npy")) == len(labels())
    assert (labels()[601]["ordinal"], labels()[601]["start"]) == ("2", "2")
    with h5py.File("x.h5") as file:
        assert (file[IDS[1]][:] == residues(db, 2, 1)).all()


@pytest.mark.parametrize(
    "text",
    [
        "plain\nP69905\nplain\n",
        '\ufeffid\r\nplain \r\n\r\nP69905\r\n"plain"',
        ">plain a b\r>P69905\r# note\rplain\t7",
        "id,x\nplain,1\nP69905,2\nplain,3",
    ],
)
def test_ids_set_the_order(text, db, tmp_path):
    run("export", db, "-o", "x.npy", "--ids", write(tmp_path / "ids", text))
    assert (np.load("x.npy") == matrix(db)[[2, 0, 2]]).all()


def test_exported_ids_match_back(db, tmp_path):
    run("export", db, "-o", "x.npy")
    run("export", db, "-o", "y.npy", "--ids", write(tmp_path / "ids", "\n".join(row["id"] for row in labels()[:13])))
    assert (np.load("y.npy") == matrix(db)[:13]).all()


def test_a_record_called_id_is_not_a_title(embed, tmp_path):
    embed(write(tmp_path / "a.fa", {"a": "MKLV", "id": "MKEF"}))
    run("export", "a.sqlite", "-o", "x.npy")
    run("export", "a.sqlite", "-o", "y.npy", "--ids", "x.ids.tsv")
    assert np.array_equal(np.load("y.npy"), np.load("x.npy"))
    done = run("export", "a.sqlite", "-o", "y.npy", "--ids", write(tmp_path / "ids", "id\na\n"), "--quiet")
    assert "not taken for a title" in done.stderr and np.array_equal(np.load("y.npy"), np.load("x.npy")[::-1])


@pytest.mark.parametrize("complete", [True, False])
def test_many_ranges_give_what_each_does_alone(complete, embed, tmp_path):
    """Many lookups go through a temporary index, and one through the database's own or none."""
    embed(
        write(tmp_path / "a.fa", dict(zip(["sp|A1|x", "b"], proteins([3000, 900]).values(), strict=True))),
        "--window",
        9,
        "--step",
        4,
    )
    if not complete:
        query("a.sqlite", "DROP INDEX entries_by_id")
        query("a.sqlite", "DROP INDEX entries_by_accession")
    names = [f"{key}:{start}-{start + 11}" for start in range(1, 880, 44) for key in ("A1", "b", "sp|A1|x")]
    alone = [row for name in names for row in table(run("get", "a.sqlite", name).stdout)]
    run("export", "a.sqlite", "-o", "x.tsv", "--ids", write(tmp_path / "ids", "\n".join(names)))
    assert table(run("get", "a.sqlite", *names).stdout) == alone == labels("x.tsv")
    assert "did you mean sp|A1|x" in run("get", "a.sqlite", *names, "a1", status=3).stderr


def test_a_mean_over_more_than_two_billion_letters(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([40])), "--window", 10)
    [row] = table(run("get", "a.sqlite", "p0:1-3000000000", "--mean").stdout)
    assert (row["start"], row["stop"]) == ("1", "3000000000")


def test_ranges_export_as_means(db, tmp_path):
    ids = write(tmp_path / "ids", "P69905:10-19\n")
    assert "--mean" in run("export", db, "-o", "x.npy", "--ids", ids, status=2).stderr
    run("export", db, "-o", "x.npy", "--ids", ids, "--mean")
    np.testing.assert_allclose(np.load("x.npy"), [residues(db, 1, 2)[9:19].mean(0)], atol=1e-5)


@pytest.mark.parametrize("suffix", ["npy", "tsv", "safetensors", "h5"])
def test_a_failed_export_leaves_the_old_file(suffix, db, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    old, ids = tmp_path / f"x.{suffix}", write(tmp_path / "ids", "plain\nmissing\n")
    run("export", db, "-o", old)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "ids:2: " in run("export", db, "-o", old, "--ids", ids, status=3).stderr
    assert (
        "cannot write"
        in run(
            "export", db, "-o", old, "--per-residue", status=1, preexec_fn=cap, env={"ASAN_OPTIONS": "detect_leaks=0"}
        ).stderr
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_export_needs_a_format_and_spares_the_database(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([30])))
    (tmp_path / "a.sqlite").rename("db.h5")
    assert ".safetensors" in run("export", "db.h5", "-o", "x.csv", status=2).stderr
    for command in ("export", "report"):
        assert "an input of this command" in run(command, "db.h5", "-o", "./db.h5", status=2).stderr


# search


@pytest.mark.parametrize("metric", ["cosine", "centred", "standardised"])
def test_search_is_exact(metric, embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([15] * 1500)), "--layers", 1)
    embed(write(tmp_path / "q.fa", proteins([20] * 300, seed=1)), "--layers", 1)
    targets, queries = np.float64(matrix("a.sqlite", 1)), np.float64(matrix("q.sqlite", 1))
    shift, scale = targets.mean(0) * (metric != "cosine"), targets.std(0) if metric == "standardised" else 1
    targets, queries = (
        (x - shift) / scale / np.linalg.norm((x - shift) / scale, axis=1)[:, None] for x in (targets, queries)
    )
    scores = queries @ targets.T
    done = run("search", "a.sqlite", "q.fa", "-k", 3, "--metric", metric, "--device", "cpu", env={"TMPDIR": tmp_path})
    hits = table(done.stdout)
    assert [(hit["query"], hit["rank"]) for hit in hits] == [(f"p{i}", str(r)) for i in range(300) for r in (1, 2, 3)]
    for hit in hits:
        row = scores[int(hit["query"][1:])]
        assert float(hit["score"]) == pytest.approx(row[int(hit["target"][1:])], abs=1e-5)
        assert float(hit["score"]) == pytest.approx(np.sort(row)[-int(hit["rank"])], abs=1e-5)
        assert float(hit["z"]) == pytest.approx((float(hit["score"]) - row.mean()) / row.std(), abs=0.02)
    assert run("search", "a.sqlite", "q.sqlite", "-k3", "--metric", metric, "--threads", 1).stdout == done.stdout
    assert sorted(os.listdir()) == ["a.fa", "a.sqlite", "q.fa", "q.sqlite"]


def test_search_by_id_needs_no_weights(tmp_path):
    model = write_random_checkpoint(tmp_path / "model")
    records = proteins([1100, 30, 40, 50])
    run("embed", write(tmp_path / "a.fa", records | {"copy of p0": records["p0"]}), "--model", model, "--per-residue")
    model.rename("moved")
    hits = table(run("search", "a.sqlite", "--id", "p0").stdout)
    assert len(hits) == 4 and "p0" not in [hit["target"] for hit in hits]
    assert [hits[0][key] for key in ("target", "description", "target_beyond_trained_length")] == ["copy", "of p0", "1"]
    assert table(run("search", "a.sqlite", "--id", "p0:1-10").stdout)[0]["query_stop"] == "10"
    assert "--model" in run("search", "a.sqlite", "a.fa", status=3).stderr
    assert len(table(run("search", "a.sqlite", "a.fa", "--model", "moved", "-k", 1).stdout)) == 5
    other = write_random_checkpoint(tmp_path / "other", seed=1)
    assert "a.sqlite holds" in run("search", "a.sqlite", "a.fa", "--model", other, status=2).stderr
    run("embed", "a.fa", "-o", "other.sqlite", "--model", other)
    run("embed", "a.fa", "-o", "deep.sqlite", "--model", write_random_checkpoint(tmp_path / "deep", layers=3))
    for queries in ("other.sqlite", "deep.sqlite"):
        assert "differ in their model" in run("search", "a.sqlite", queries, status=2).stderr


# sql


def test_vector_functions(db):
    vector = "(SELECT vector FROM embeddings WHERE ordinal = {} AND layer = 2 AND pooling = 'mean')".format
    columns = "cosine(a, b) c, distance(a, b) d, to_json(a) j, a v, cosine(NULL, a) n"
    [row] = run_json("sql", db, f"SELECT {columns} FROM (SELECT {vector(1)} a, {vector(2)} b)")
    a, b = np.float64(matrix(db)[:2])
    assert (row["c"], row["d"]) == pytest.approx((a @ b / np.linalg.norm(a) / np.linalg.norm(b), np.linalg.norm(a - b)))
    assert (
        np.float32(json.loads(row["j"])).tobytes() == bytes.fromhex(row["v"]) == matrix(db)[0].tobytes()
        and row["n"] is None
    )


def test_sqlite_vec_reads_the_vectors(db):
    sqlite_vec, sqlite3 = pytest.importorskip("sqlite_vec"), needs("sqlite3")
    sql = "SELECT vec_length(vector), vec_distance_l2(vector, zeroblob(128)) FROM embeddings"
    sql += " WHERE layer = 2 AND pooling = 'mean' LIMIT 1"
    with os.popen(f"{sqlite3} -cmd '.load {sqlite_vec.loadable_path()}' {db} \"{sql}\"") as shell:
        assert [*map(float, shell.read().split("|"))] == pytest.approx([32, np.linalg.norm(matrix(db)[0])], rel=1e-5)


def test_sql_formats(db):
    sql = "SELECT id, -length AS n, NULL AS z, 'a' || char(9, 27) AS t FROM records WHERE ordinal IN (6, 10); "
    assert run("sql", db, sql).stdout == "id        n    z  t\n=SUM(A1)  -23     a??\né         -27     a??\n"
    assert (
        run("sql", db, sql, "--format", "tsv").stdout == "id\tn\tz\tt\n%3DSUM(A1)\t-23\t\ta%09%1B\né\t-27\t\ta%09%1B\n"
    )
    assert run_json("sql", db, sql)[0] == {"id": "=SUM(A1)", "n": -23, "z": None, "t": "a\t\x1b"}
    assert run_json("sql", db, "SELECT value FROM json_each('[]')") == []


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("DELETE FROM settings", "only reads"),
        ("DELETE FROM records", "only reads"),
        ("CREATE TEMP TABLE t (x)", "only reads"),
        ("ATTACH 'new' AS new", "only reads"),
        ("VACUUM INTO 'new'", "only reads"),
        ("PRAGMA query_only = OFF", "only reads"),
        ("PRAGMA user_version = 5", "only reads"),
        ("SELECT 1; DELETE FROM settings", "one statement"),
        ("SELECT * FROM record", "the views are"),
        ("SELECT cosine('a', 'b')", "blobs of float32"),
    ],
)
def test_what_sql_refuses(sql, advice, db):
    before = db.read_bytes()
    assert advice in run("sql", db, sql, status=2).stderr
    assert db.read_bytes() == before and not os.listdir()


# Databases that are not in order

COMMANDS = ["get p0", "export -o x.npy", "search --id p0", "sql SELECT(1)", "report"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_says_what_is_wrong_with_a_database(command, embed, tmp_path):
    def complaint(status, *more):
        name, *rest = command.split()
        return run(name, "db", *rest, *more, status=status).stderr

    embed(write(tmp_path / "a.fq", "@p0\nMKLV\n+\nIIII\n@p1\nMKEF\n+\nIIII\n@cut\nMK"), "-o", "db", status=3)
    strict = command.startswith(("export", "search"))
    assert "incomplete" in complaint(3 * strict) and "incomplete" in complaint(0, *["--allow-incomplete"] * strict)
    query("db", "PRAGMA user_version = 99")
    assert "newer release" in complaint(3)
    query("db", "PRAGMA user_version = 2")
    os.truncate("db", 100000)
    assert "damaged" in complaint(3)
    os.remove("db")
    sqlite3.connect("db").executescript("CREATE TABLE t (x)").connection.close()
    assert "not a fatseq database" in complaint(3)


def test_search_with_its_operands_swapped(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([30])))
    assert "fatseq search a.sqlite a.fa" in run("search", "a.fa", "a.sqlite", status=2).stderr
