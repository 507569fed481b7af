"""Settings that a later release adds, and settings that an earlier one lacked."""

import os

import pytest
from support import dna, proteins, query, run, run_json, table, vectors, write

RECORDS = proteins([20, 30, 40])


@pytest.mark.parametrize(
    "command",
    [
        "embed a.fa -o db",
        "export db -o x.npy",
        "search db a.fa",
        "search db db",
        "get db p0",
        "report db",
        "sql db VALUES(1)",
    ],
)
def test_an_unknown_setting_is_refused_by_name(embed, tmp_path, command):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db")
    query("db", "INSERT INTO settings VALUES ('colour', 'blue')")
    assert "needs the setting colour" in run(*command.split(), status=3).stderr
    assert run_json("info", "db")["settings"]["colour"] == "blue"


def test_shards_with_an_unknown_setting_do_not_merge(embed, tmp_path):
    for shard in range(2):
        embed(write(tmp_path / "a.fa", RECORDS), "-o", f"s{shard}", "--shard", f"{shard}/2")
        query(f"s{shard}", "INSERT INTO settings VALUES ('colour', 'blue')")
    assert "needs the setting colour" in run("merge", "-o", "merged", "s0", "s1", status=3).stderr


def test_absent_settings_have_their_stated_meaning(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db", "--context", "full")
    keys = "'pooling', 'per_residue', 'context', 'strand', 'reach', 'window', 'step', 'top_keys', 'trim'"
    query("db", f"DELETE FROM settings WHERE key IN ({keys})")
    query("db", f"DELETE FROM facts WHERE substr(key, length('checksum:') + 1) IN ({keys})")
    more = write(tmp_path / "b.fa", {"long": proteins([2500])["p0"]})
    assert "made with pooling mean" in run("embed", more, "-o", "db", "--pool", "max", status=2).stderr
    embed(more, "-o", "db")
    embed("a.fa", more, "-o", "fresh", "--context", "full")
    assert vectors("db") == vectors("fresh")


def test_search_embeds_its_queries_without_a_file(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db")
    before = sorted(os.listdir())
    hits = table(run("search", "db", "a.fa", "-k", 1, env={"TMPDIR": tmp_path / "absent"}).stdout)
    assert [hit["target"] for hit in hits] == list(RECORDS) and sorted(os.listdir()) == before


def test_a_dna_query_is_not_told_to_change_the_model(embed, tmp_path):
    embed(write(tmp_path / "a.fa", RECORDS), "-o", "db")
    message = run("search", "db", write(tmp_path / "q.fa", {"gene": dna(600)}), status=3).stderr
    assert "DNA" in message and "--model" not in message
