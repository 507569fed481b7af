"""Each family and each way of saving it, on seeded checkpoints that transformers wrote."""

import json
import pickle
import re

import numpy as np
import pytest
import torch
from attention_rules import windowed
from outside import hidden_states, save, seeded_model
from safetensors.torch import load_file, save_file
from support import (
    cosine,
    dna,
    pooled,
    proteins,
    query,
    relative_error,
    residues,
    reverse_complement,
    run,
    token_ids,
    vectors,
    write,
)
from transformers import EsmTokenizer

EXAMPLE = "ACGTGTACNTGCACGGANCGACTAGTCTGA"


def tokens_of(folder, letters):
    if not (folder / "vocab.txt").exists():
        return token_ids(letters)
    return EsmTokenizer(str(folder / "vocab.txt"), eos_token=None)(letters).input_ids


def embed(folder, sequences, path, *flags):
    source = write(folder / "in.fa", {f"s{i}": letters for i, letters in enumerate(sequences)})
    return run(
        "embed",
        source,
        "-o",
        "db",
        "--model",
        folder,
        "--per-residue",
        "--pool=mean,cls,max",
        *path.flags,
        *flags,
        env=path.env,
    )


def assert_close(ordinal, layer, rows, first, limit):
    assert relative_error(residues("db", ordinal, layer), rows) <= limit
    for pooling, vector in {"mean": rows.mean(0, "f8"), "cls": first, "max": rows.max(0)}.items():
        assert cosine(pooled("db", ordinal, layer, pooling), vector) >= 0.9999
        assert relative_error(pooled("db", ordinal, layer, pooling), vector) <= 2 * limit


@pytest.mark.parametrize(
    ("family", "width", "heads"),
    [
        ("esm1b", 128, 2),
        ("esm1v", 128, 2),
        ("esmc", 192, 3),
        ("esmc", 256, 4),
        ("nt1", 256, 2),
        ("nt2", 192, 4),
        ("nt2", 128, 4),
    ],
)
def test_a_family_meets_the_numerics_table(family, width, heads, path, tmp_path):
    model = seeded_model(family, 3, width, heads)
    folder, is_dna = save(model, tmp_path / "model"), family.startswith("nt")
    sequences = (
        [EXAMPLE, "A", dna(5994), dna(700) + "N" * 20 + dna(9)] if is_dna else [*proteins([1, 200, 1022]).values()]
    )
    embed(folder, sequences, path, "--layers", "all")
    for ordinal, letters in enumerate(sequences, 1):
        for layer, states in enumerate(hidden_states(model.base_model, tokens_of(folder, letters))):
            assert_close(ordinal, layer, states[1 : None if is_dna else -1], states[0], path.limit)


def test_tokens_carry_their_bases(tmp_path):
    folder = save(seeded_model("nt2", 1, 32, 2), tmp_path / "model")
    run("embed", write(tmp_path / "a.fa", {"a": EXAMPLE}), "--model", folder, "--per-residue")
    chunks = query("a.sqlite", "SELECT start, stop, row_span FROM residue_embeddings ORDER BY start")
    tokens = [EXAMPLE[at : at + span] for start, stop, span in chunks for at in range(start - 1, stop, span)]
    assert tokens == ["ACGTGT", "A", "C", "N", "TGCACG", "G", "A", "N", "CGACTA", "GTCTGA"]


@pytest.mark.parametrize(("family", "span"), [("esm1b", 1022), ("nt1", 999)])
def test_learned_positions_use_windows_and_say_so(family, span, path, tmp_path):
    model = seeded_model(family, 2, 64, 2)
    folder = save(model, tmp_path / "model")
    sequences = [dna(6001), dna(15000)] if family == "nt1" else [*proteins([1023, 2600]).values()]
    assert "overlapping windows" in embed(folder, sequences, path).stderr
    for ordinal, letters in enumerate(sequences, 1):
        assert_close(
            ordinal, 2, *windowed(model.base_model, tokens_of(folder, letters), span, family != "nt1"), path.limit
        )


def test_both_strands_are_averaged(path, tmp_path):
    model = seeded_model("nt2", 2, 64, 2)
    folder, letters = save(model, tmp_path / "model"), dna(100) + "N" + dna(58, 1)
    embed(folder, [letters], path, "--strand", "both")
    strands = [
        hidden_states(model.base_model, tokens_of(folder, s))[-1][1:] for s in (letters, reverse_complement(letters))
    ]
    assert relative_error(pooled("db", 1, 2), (strands[0].mean(0) + strands[1].mean(0)) / 2) <= path.limit
    assert relative_error(residues("db", 1, 2), strands[0]) <= path.limit


def test_lambda_phage_as_one_sequence(path, data, tmp_path):
    model = seeded_model("nt2", 2, 64, 2)
    folder = save(model, tmp_path / "model")
    letters = "".join((data / "dna/lambda_NC_001416.fa").read_text().split("\n")[1:])
    embed(folder, [letters], path, "--context", "full")
    states = hidden_states(model.base_model, tokens_of(folder, letters))[-1]
    assert query("db", "SELECT length, beyond_trained_length FROM records") == [(48502, 1)]
    assert_close(1, 2, states[1:], states[0], max(path.limit, 1e-3))


def test_fp8_runs_a_gated_model(gpu, tmp_path):
    folder, source = (
        save(seeded_model("esmc", 2, 256, 4), tmp_path / "model"),
        write(tmp_path / "a.fa", proteins([300])),
    )
    for precision in ("fp8", "fp32"):
        run("embed", source, "-o", precision, "--model", folder, "--precision", precision, "--per-residue")
    assert 1e-3 < relative_error(residues("fp8", 1, 2), residues("fp32", 1, 2)) < 0.3


# Keys of the config


def change_config(folder, **changes):
    write(folder / "config.json", json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_a_rescaling_factor_raises_the_rotary_base(path, tmp_path):
    model = seeded_model("nt2", 2, 64, 2)
    folder, letters = save(model, tmp_path / "model"), dna(1200)
    change_config(folder, rescaling_factor=None)
    run("embed", write(tmp_path / "a.fa", {"a": letters}), "--model", folder)
    change_config(folder, rescaling_factor=2.44)
    assert "base=10000" in run("embed", "a.fa", status=2).stderr
    model.base_model.rotary_embeddings.inv_freq = (10000 * 2.44 ** (32 / 30)) ** -(torch.arange(16) / 16)
    embed(folder, [letters], path)
    states = hidden_states(model.base_model, tokens_of(folder, letters))[-1]
    assert_close(1, 2, states[1:], states[0], path.limit)


@pytest.mark.parametrize(
    ("family", "change", "cause"),
    [
        ("esmc", {"attention_bias": True}, "lacks the tensor esmc.layers.0.self_attn.q_proj.bias"),
        ("esmc", {"mlp_bias": False}, "calls for no such bias"),
        ("nt2", {"add_bias_fnn": True}, "lacks the tensor esm.encoder.layer.0.intermediate.dense.bias"),
        ("esm2", {"tie_word_embeddings": False}, "lacks the tensor lm_head.decoder.weight"),
    ],
)
def test_tensors_that_the_config_contradicts(family, change, cause, tmp_path):
    model = seeded_model(family, 1, 64, 1)
    if "mlp_bias" in change:
        model.base_model.layers[0].mlp.down_proj.bias = torch.nn.Parameter(torch.ones(64))
    change_config(folder := save(model, tmp_path / "model"), **change)
    command, letters = ("embed", dna(30)) if family == "nt2" else ("score", "MKLVEF")
    assert cause in run(command, write(tmp_path / "a.fa", {"a": letters}), "--model", folder, status=3).stderr


# Ways of saving


def vectors_from(folder):
    source = write(folder / "in.fa", proteins([40, 300]))
    run("embed", source, "-o", folder / "db", "--model", folder, "--device", "cpu")
    return vectors(folder / "db"), run(
        "score", write(folder / "wt.fa", {"a": "MKLVEF"}), "--model", folder, "--device", "cpu"
    ).stdout


def test_the_fused_layout_of_esm_c(tmp_path):
    native = save(seeded_model("esmc", 2, 128, 2), tmp_path / "native")
    renames = {
        "embed_tokens": "embed",
        "esmc.norm": "esmc.transformer.norm",
        "layers": "transformer.blocks",
        r"input_layernorm\.": "attn.layernorm_qkv.layer_norm_",
        r"post_attention_layernorm\.": "ffn.layer_norm_",
        r"self_attn\.(.)_norm": r"attn.\1_ln",
        "self_attn.o_proj": "attn.out_proj",
        r"self_attn\.._proj": "attn.layernorm_qkv",
        r"mlp\.(gate|up)_proj\.": "ffn.fc1_",
        r"mlp\.down_proj\.": "ffn.fc2_",
        "head.dense": "head.0",
        "head.layer_norm": "head.2",
        "head.decoder": "head.3",
    }
    parts = {}
    for name, tensor in sorted(
        load_file(native / "model.safetensors").items(), key=lambda item: "q_proj" not in item[0]
    ):
        for old, new in renames.items():
            name = re.sub(old, new, name)
        parts.setdefault(name, []).append(tensor)
    (fused := tmp_path / "fused").mkdir()
    save_file({name: torch.cat(tensors) for name, tensors in parts.items()}, fused / "model.safetensors")
    write(fused / "config.json", json.dumps({"model_type": "esmc", "d_model": 128, "n_heads": 2, "n_layers": 2}))
    assert vectors_from(fused) == vectors_from(native)


def save_with_torch(model, folder, shards, **options):
    model.config.save_pretrained(folder)
    state = model.state_dict()
    if shards == 1:
        torch.save(state, folder / "pytorch_model.bin", **options)
        return folder
    files = {name: f"pytorch_model-{i % shards}.bin" for i, name in enumerate(state)}
    for file in set(files.values()):
        torch.save(
            {name: torch.nn.Parameter(state[name]) for name in state if files[name] == file}, folder / file, **options
        )
    write(folder / "pytorch_model.bin.index.json", json.dumps({"weight_map": files}))
    return folder


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_shards_and_torch_files_give_the_same_bits(dtype, tmp_path):
    model = seeded_model("esm2", 3, 64, 2).to(dtype)
    expected = vectors_from(save(model, tmp_path / "one"))
    assert len(list(save(model, tmp_path / "shards", max_shard_size="100KB").glob("*.safetensors"))) > 2
    assert vectors_from(tmp_path / "shards") == expected
    assert vectors_from(save_with_torch(model, tmp_path / "bin", 1)) == expected
    assert vectors_from(save_with_torch(model, tmp_path / "bins", 3, pickle_protocol=4)) == expected


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ({"x": Trap()}, {}, "io.open, which is no part of a state dict"),
        ({"x": np.zeros(3)}, {}, "no part of a state dict"),
        ({"x": torch.zeros(3)}, {"_use_new_zipfile_serialization": False}, "PyTorch 1.6"),
        (torch.zeros(3), {}, "does not hold a state dict"),
        ({"model": {"x": torch.zeros(3)}}, {}, "no tensors"),
    ],
)
def test_a_pickle_that_is_not_a_state_dict(content, options, cause, tmp_path):
    folder = save_with_torch(seeded_model("esm2", 1, 32, 2), tmp_path / "model", 1)
    torch.save(content, folder / "pytorch_model.bin", pickle_module=pickle, **options)
    assert cause in run("embed", write(tmp_path / "a.fa", proteins([9])), "--model", folder, status=3).stderr
    assert not (tmp_path / "sprung").exists()


def test_damaged_and_missing_shards(tmp_path):
    folder = save_with_torch(seeded_model("esm2", 1, 32, 2), tmp_path / "model", 2)
    source, shard, index = (
        write(tmp_path / "a.fa", proteins([9])),
        folder / "pytorch_model-1.bin",
        folder / "pytorch_model.bin.index.json",
    )
    shard.write_bytes(shard.read_bytes()[:-500])
    assert "cut short" in run("embed", source, "--model", folder, status=3).stderr
    shard.unlink()
    assert "has no pytorch_model-1.bin" in run("embed", source, "--model", folder, status=3).stderr
    write(index, index.read_text().replace("pytorch_model-1", "../pytorch_model-1"))
    assert "not a file beside it" in run("embed", source, "--model", folder, status=3).stderr
