"""Checkpoints that are damaged, or of an architecture that fatseq does not run."""

import hashlib
import json
import os
import resource
import struct
import time

import numpy as np
import pytest
from support import (
    LETTERS,
    proteins,
    run,
    run_json,
    vectors,
    write,
    write_random_checkpoint,
    write_random_dna_checkpoint,
)

QUERY = "esm.encoder.layer.1.attention.self.query.weight"


def refusal(folder, tmp_path, status=3, records=None, **options):
    source = write(tmp_path / "a.fa", records or proteins([20]))
    stderr = run("embed", source, "--model", folder, "--device", "cpu", status=status, **options).stderr
    assert stderr.count("\n") == 1 and not (tmp_path / "a.sqlite").exists()
    return stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "bert"}, "model type is bert"),
        ({"position_embedding_type": "alibi"}, "alibi positions"),
        ({"position_embedding_type": "absolute"}, "lacks the tensor esm.embeddings.position_embeddings"),
        ({"vocab_size": 446}, "vocabulary of 446"),
        ({"emb_layer_norm_before": True}, "lacks the tensor esm.embeddings.layer_norm"),
        ({"is_folding_model": True}, "is_folding_model"),
        ({"hidden_act": "relu"}, "relu"),
        ({"position_embedding_type": None}, "no positions"),
        ({"is_causal": True}, "is_causal"),
        ({"head_dim": 8}, "head_dim is not 16"),
        ({"num_key_value_heads": 1}, "num_key_value_heads"),
        ({"rope_parameters": {"type": "yarn"}}, "yarn"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rescaling_factor": 2}, "rescaling_factor"),
        ({"mask_token_id": 4}, "mask_token_id"),
        ({"position_embedding_type": "absolute", "pad_token_id": 4}, "pad_token_id"),
        ({"num_attention_heads": 4}, "head's size"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_hidden_layers": 3}, "lacks the tensor"),
        ({"num_hidden_layers": 1}, "more than the 1 layers"),
        ({"intermediate_size": 64}, "is not 64 x 32"),
    ],
)
def test_a_config_that_does_not_fit(change, cause, tmp_path):
    folder = write_random_checkpoint(tmp_path / "m", edit=lambda config, tensors: config.update(change))
    assert cause in refusal(folder, tmp_path)


def test_a_dna_model_needs_its_vocabulary(tmp_path):
    (write_random_dna_checkpoint(tmp_path / "m") / "vocab.txt").unlink()
    assert "has no vocab.txt" in refusal(tmp_path / "m", tmp_path, records={"a": "ACGT" * 9})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({QUERY: np.zeros((32, 32), "i1")}, "has type I8"),
        ({QUERY + "_gate": np.zeros(1, "f4")}, "another architecture"),
        ({QUERY + ".lora_A": np.zeros(1, "f4")}, "adapter"),
    ],
)
def test_tensors_that_are_not_read(change, cause, tmp_path):
    folder = write_random_checkpoint(tmp_path / "m", edit=lambda config, tensors: tensors.update(change))
    assert cause in refusal(folder, tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda b: b[:-100], "cut short"),
        ("model.safetensors", lambda b: b"", "too short"),
        ("model.safetensors", lambda b: b"\xff" * 8 + b[8:], "length"),
        ("model.safetensors", lambda b: b[:8] + b"[" + b[9:], "JSON"),
        ("model.safetensors", lambda b: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("config.json", lambda b: b[:-5], "config.json:1: not valid JSON"),
        ("config.json", None, "has no config.json"),
    ],
)
def test_a_damaged_file(name, damage, cause, tmp_path):
    path = write_random_checkpoint(tmp_path / "m") / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert cause in refusal(path.parent, tmp_path)


@pytest.mark.skipif("FATSEQ_TEST_SANITIZED" in os.environ, reason="the sanitizers need unlimited address space")
def test_a_model_too_large_for_memory(tmp_path):
    folder = write_random_checkpoint(tmp_path / "m")
    os.truncate(folder / "model.safetensors", 8 << 30)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    assert "smaller model" in refusal(folder, tmp_path, 1, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": 1})


def test_a_vocabulary_in_another_order_is_followed(embed, tmp_path):
    folder = write_random_checkpoint(tmp_path / "m")
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", "A", "L", *LETTERS[2:], ".", "-", "<null_1>", "<mask>"]
    write(folder / "vocab.txt", "\n".join(tokens))
    embed(write(tmp_path / "a.fa", {"a": "MKLAE"}), "--model", folder)
    embed(write(tmp_path / "b.fa", {"a": "MKALE"}))
    assert vectors("a.sqlite") == vectors("b.sqlite")
    assert "holds" in run("embed", "b.fa", "--model", folder, status=2).stderr
    write(folder / "vocab.txt", "\n".join(tokens[:9]))
    assert "not a vocabulary" in run("embed", "a.fa", status=3).stderr


def test_unaligned_tensors(embed, tmp_path):
    path = write_random_checkpoint(tmp_path / "m") / "model.safetensors"
    content = path.read_bytes()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    assert json.loads(content[8:end]) and end % 4 == 0
    path.write_bytes(struct.pack("<Q", end - 7) + content[8:end] + b" " + content[end:])
    embed(write(tmp_path / "a.fa", proteins([20])))
    embed("a.fa", "-o", "shifted", "--model", path.parent)
    assert vectors("shifted") == vectors("a.sqlite")


def overwrite_keeping_times(path, other):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(other.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_remembered_hash_does_not_outlive_its_bytes(tmp_path):
    path, other = (write_random_checkpoint(tmp_path / f"m{seed}", seed=seed) / "model.safetensors" for seed in (0, 1))

    def told():
        return run_json("models", "fetch", path.parent, env={"XDG_CACHE_HOME": tmp_path})["weights_sha256"]

    while not (tmp_path / "fatseq").exists():  # the hash of a file that has just been written is not remembered
        assert told() == hashlib.sha256(path.read_bytes()).hexdigest()
        time.sleep(0.5)
    overwrite_keeping_times(path, other)
    assert told() == hashlib.sha256(other.read_bytes()).hexdigest()


TOKENS = ["<cls>", "<pad>", "<eos>", "<unk>", *LETTERS, ".", "-", "<null_1>", "<mask>"]


def with_added_tokens(folder, added):
    def add_rows(config, tensors):
        config["vocab_size"] += len(added)
        for name in ("esm.embeddings.word_embeddings.weight", "lm_head.bias"):
            tensors[name] = np.concatenate([tensors[name], tensors[name][: len(added)]])

    write(write_random_checkpoint(folder, edit=add_rows) / "vocab.txt", "\n".join(TOKENS))
    write(folder / "added_tokens.json", json.dumps({token: 33 + i for i, token in enumerate(added)}))
    return folder


def test_added_tokens_change_nothing_unless_they_are_letters(embed, tmp_path):
    embed(write(tmp_path / "b.fa", proteins([20])))
    embed("b.fa", "-o", "more", "--model", with_added_tokens(tmp_path / "m", [f"<ptm{i}>" for i in range(33)]))
    assert vectors("more") == vectors("b.sqlite")
    assert "added token GGS" in refusal(with_added_tokens(tmp_path / "n", ["GGS"]), tmp_path)


def test_two_lists_of_tokens_have_to_agree(tmp_path):
    folder = write_random_checkpoint(tmp_path / "m")
    write(folder / "vocab.txt", "\n".join(TOKENS))
    numbers = {token: i for i, token in enumerate(TOKENS)} | {"L": 5, "A": 4}
    write(folder / "tokenizer.json", json.dumps({"model": {"vocab": numbers}}))
    assert "number the tokens differently" in refusal(folder, tmp_path)


def test_nan_in_a_config_matters_only_where_it_is_used(embed, tmp_path):
    def with_nan(key):
        return write_random_checkpoint(tmp_path / key, edit=lambda c, _: c.update({key: np.nan, "x": [-np.inf, "NaN"]}))

    embed(write(tmp_path / "b.fa", proteins([20])))
    embed("b.fa", "-o", "other", "--model", with_nan("best_loss"))
    assert vectors("other") == vectors("b.sqlite")
    assert "layer_norm_eps" in refusal(with_nan("layer_norm_eps"), tmp_path)


def test_a_lora_folder_names_its_base(tmp_path):
    (tmp_path / "m").mkdir()
    write(tmp_path / "m/adapter_config.json", json.dumps({"base_model_name_or_path": "lab/base"}))
    assert "LoRA or other adapter for lab/base" in refusal(tmp_path / "m", tmp_path)


def test_an_unknown_prefix_is_named(tmp_path):
    def wrap(config, tensors):
        tensors.update({f"model.backbone.{name}": tensors.pop(name) for name in list(tensors)})

    assert 'unknown prefix "model.backbone.' in refusal(write_random_checkpoint(tmp_path / "m", edit=wrap), tmp_path)
