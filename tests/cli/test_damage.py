"""A damaged database never gives a wrong answer with status 0."""

import os
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, proteins, query, run, run_json, write

COMMANDS = [
    "export db -o x.tsv",
    "export db -o x.tsv --per-residue --ids ids",
    "search db --id p7 -k 400",
    "get db p7 p299",
]


@pytest.fixture(scope="module")
def sound(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    source = write(folder / "in.fa", proteins([600, *range(5, 15)] + [6] * 289) | {"empty": ""})
    run("embed", source, "-o", folder / "db", "--model", tiny, "--device", "cpu", "--per-residue")
    return folder / "db"


def answers(commands):
    """What each command gives, or None where it refuses."""
    found = []
    for command in commands:
        done = run(*command.split(), status=None)
        assert done.returncode in (0, 2, 3), done.stderr
        exported = Path("x.tsv").read_text() if os.path.exists("x.tsv") else ""
        assert not (done.returncode and exported)
        Path("x.tsv").unlink(missing_ok=True)
        found.append(None if done.returncode else done.stdout + exported)
    return found


def tries(database, harm, count):
    """Harms copies where they hold something. Each table and index is as likely as any other."""
    rng, clean = random.Random(0), database.read_bytes()
    pages = [
        [at for at in range(start, start + 65536, 16) if any(clean[at : at + 16])]
        for start in range(0, len(clean), 65536)
    ]
    for _ in range(count):
        copy = bytearray(clean)
        harm(copy, rng.choice(rng.choice([page for page in pages if page])) + rng.randrange(16), rng)
        write(Path("db"), bytes(copy))
        yield


def zero_a_block(copy, at, rng):
    copy[at // 4096 * 4096 : at // 4096 * 4096 + 4096] = bytes(4096)


def flip_a_bit(copy, at, rng):
    copy[at] ^= 1 << rng.randrange(8)


@pytest.mark.parametrize("harm", [zero_a_block, flip_a_bit])
def test_an_answer_is_refused_or_right(harm, sound, tmp_path):
    write(tmp_path / "ids", "p0\np7:2-5\np250\n")
    shutil.copy(sound, "db")
    right, refusals = answers(COMMANDS), 0
    for _ in tries(sound, harm, int(os.environ.get("FATSEQ_TEST_ROUNDS", 25))):
        found = answers(COMMANDS)
        assert all(answer in (None, expected) for answer, expected in zip(found, right, strict=True))
        refusals += None in found
        assert None not in found or run("info", "db", "--verify", status=None).returncode == 3
    assert refusals > 3


def test_format_1_leaves_no_record_out():
    shutil.unpack_archive(ROOT / "tests/cli/format-1.tar.gz")
    for _ in tries(Path("format-1.sqlite"), zero_a_block, 25):
        [table] = answers(["export db -o x.tsv"])
        assert table is None or table.count("\n") == 4


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE vectors SET vector = (SELECT vector FROM vectors WHERE sequence = 9) WHERE sequence = 8",
        f"UPDATE vectors SET checksum = NULL, vector = x'{'0000c07f' * 32}' WHERE sequence = 8",
        "DELETE FROM vectors WHERE sequence = 8",
        "DELETE FROM sequences WHERE sequence = 8",
        "UPDATE sequences SET status = 'pending' WHERE sequence = 9",
        "UPDATE entries SET sequence = 10 WHERE ordinal = 9",
        "UPDATE entries SET id = 'q' WHERE ordinal = 9",
        "UPDATE settings SET value = 'dna' WHERE key = 'alphabet'",
        "UPDATE inputs SET hidden = 1",
    ],
)
def test_each_kind_of_damage_is_named(change, sound):
    query(shutil.copy(sound, "db"), change)
    for command in ("export db -o x.npy", "search db --id p1", "info db --verify", "report db"):
        assert "db " in (told := run(*command.split(), status=3).stderr) and ("damaged" in told or "hidden" in change)


def test_a_missing_chunk_of_rows_is_seen(sound):
    query(shutil.copy(sound, "db"), "DELETE FROM residue_chunks WHERE start = 257")
    for command in ("export db -o x.npy --per-residue", "get db p0:200-550 --mean", "info db --verify"):
        assert "damaged" in run(*command.split(), status=3).stderr


def test_a_sound_database_is_verified(sound):
    info = run_json("info", sound, "--verify")
    assert (info["verified"], info["without_checksum"], info["done"]) == (True, 0, 300)


def test_damage_is_not_copied(embed, tmp_path):
    embed(write(tmp_path / "a.fa", proteins([20, 30])), "-o", "shard", "--shard", "0/1")
    run("merge", "-o", "db", "shard")
    query("db", "UPDATE vectors SET vector = zeroblob(128) WHERE sequence = 2")
    assert "delete it and merge again" in run("merge", "-o", "db", "shard", status=3).stderr
    assert "db is damaged" in run("embed", "a.fa", "-o", "new", "--reuse", "db", status=3).stderr
    query("shard", "UPDATE vectors SET vector = zeroblob(128) WHERE sequence = 2")
    assert "shard is damaged" in run("merge", "-o", "other", "shard", status=3).stderr and not os.path.exists("other")
