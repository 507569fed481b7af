"""Applies the GPU's roundings to the real weights on the CPU, for models that are not run on a GPU.

    python tests/bench/rounding.py [8m 35m 150m 650m]

For each size it prints the error of `mixed` and `fp8` against fp32, the largest value that is stored as fp16, and the
share of scores that each softmax path would take.
"""

import math
import sys
from collections import Counter
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn.functional import gelu, layer_norm, linear, max_pool1d

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import DATA, SHAPES, cosine, read_fasta, real_model, relative_error, token_ids  # noqa: E402

HEADS = 20
PACKED = {16: 8, 24: 6, 32: 6, 64: 4}  # of 16 pairs, as in kernels/cuda/attention/tiles.cuh


def packed_exp2(x: torch.Tensor) -> torch.Tensor:
    steps = (x * 128).round()
    mantissa = steps % 128
    curve = ((mantissa * 44544 * 2**-24 + 0.66016).half().float() * mantissa).round()
    return torch.exp2((steps - mantissa) / 128) * (1 + curve / 128)


def fp8(x: torch.Tensor, largest: torch.Tensor | None = None) -> torch.Tensor:
    scale = (x.abs().amax(-1, keepdim=True) if largest is None else largest) / 448
    return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


class Pass:
    def __init__(self, weights: dict[str, torch.Tensor], precision: str) -> None:
        self.weights, self.precision = weights, precision
        self.largest, self.top, self.scores = 0.0, 0.0, Counter[str]()

    def half(self, x: torch.Tensor) -> torch.Tensor:
        self.largest = max(self.largest, x.abs().max().item())
        return x if self.precision == "fp32" else x.half().float()

    def pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.weights[f"esm.encoder.{name}.weight"], self.weights[f"esm.encoder.{name}.bias"]

    def project(self, name: str, x: torch.Tensor, bound: torch.Tensor | None = None) -> torch.Tensor:
        weight, bias = self.pair(name)
        if self.precision == "fp8" and "attention.output" not in name:
            return linear(fp8(x, bound), fp8(weight), bias)
        return linear(self.half(x), self.half(weight), bias)

    def count_paths(self, s: torch.Tensor) -> None:
        def any_in_tile(rows: torch.Tensor, tile: int) -> torch.Tensor:
            return max_pool1d(rows.float()[None], tile, ceil_mode=True)[0].repeat_interleave(tile)[: len(rows)] > 0

        anchor, total = s[:, :32].amax(1), torch.logsumexp(s * math.log(2), 1) / math.log(2)
        anchored = any_in_tile(anchor.abs() > 60, 64)
        total -= anchored * (anchor + 60)
        online = any_in_tile((total < -80) | (total >= 110), 192)
        self.top = max(self.top, s.max().item())
        for path, rows in (("all", len(s)), ("anchored", anchored.sum()), ("online", online.sum())):
            self.scores[path] += int(rows) * len(s)

    def attend(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        s = q @ k.T
        if self.precision == "fp32":
            self.count_paths(s)
            return (s * math.log(2)).softmax(1) @ v
        share, index = PACKED[q.shape[1]], torch.arange(len(s))
        packed = (index // 8 * 2 + index[:, None] // 8 % 2) * share % 16 < share
        p = torch.where(packed, packed_exp2(s), s.exp2().bfloat16().float())
        return p @ v.bfloat16().float() / p.sum(1, keepdim=True)

    def __call__(self, letters: str, layers: int) -> torch.Tensor:
        x = self.weights["esm.embeddings.word_embeddings.weight"][token_ids(letters)] * 0.88
        tokens, width = x.shape
        size = width // HEADS
        for at in (f"layer.{i}." for i in range(layers)):
            h = layer_norm(x, [width], *self.pair(at + "attention.LayerNorm"))
            q, k, v = (
                self.project(f"{at}attention.self.{n}", h).view(tokens, HEADS, size) for n in ("query", "key", "value")
            )
            frequencies = self.weights[f"esm.encoder.{at}attention.self.rotary_embeddings.inv_freq"]
            angles = (torch.arange(tokens)[:, None, None] * frequencies).repeat(1, 1, 2)
            q, k = (
                t * angles.cos() + torch.cat([-t[..., size // 2 :], t[..., : size // 2]], -1) * angles.sin()
                for t in (q, k)
            )
            q, k = self.half(q / math.log(2) / size**0.5), self.half(k)
            context = torch.cat([self.attend(q[:, i], k[:, i], v[:, i]) for i in range(HEADS)], 1)
            x = x + self.project(at + "attention.output.dense", context)

            h = layer_norm(x, [width], *self.pair(at + "LayerNorm"))
            weight, bias = self.pair(at + "intermediate.dense")
            bound = h.norm(dim=1, keepdim=True) * weight.norm(dim=1).max() + bias.abs().max()
            x = x + self.project(at + "output.dense", gelu(self.project(at + "intermediate.dense", h)), bound)
        return layer_norm(x, [width], *self.pair("emb_layer_norm_after"))[1:-1]


def main() -> None:
    proteome = sorted((letters for _, letters in read_fasta(DATA / "protein/human_swissprot_2021.fasta.gz")), key=len)
    sample = [proteome[int(len(proteome) * share)] for share in (0.002, 0.05, 0.25, 0.5, 0.75, 0.95)]
    print("lengths", [len(letters) for letters in sample])
    for size in sys.argv[1:] or SHAPES:
        weights, layers = load_file(real_model(size) / "model.safetensors"), SHAPES[size][0]
        exact = Pass(weights, "fp32")
        expected = [exact(letters, layers).numpy() for letters in sample]
        shares = {path: count / exact.scores["all"] for path, count in exact.scores.items() if path != "all"}
        print(f"{size}: largest fp16 value {exact.largest:.0f}, largest score {exact.top:.0f}, shares {shares}")
        for precision in ("mixed", "fp8"):
            pairs = [(Pass(weights, precision)(s, layers).numpy(), e) for s, e in zip(sample, expected, strict=True)]
            errors = [relative_error(got, e) for got, e in pairs]
            lowest = min(cosine(got.mean(0), e.mean(0)) for got, e in pairs)
            print(
                f"  {precision}: errors {' '.join(f'{e:.1e}' for e in errors)}, lowest pooled cosine {lowest:.6f}",
                flush=True,
            )


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    main()
