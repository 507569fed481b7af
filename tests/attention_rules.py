"""Other ways for transformers to attend. A rule takes rotated and scaled q, k and v of [head, token, size]."""

import contextlib
import math

import torch
from outside import hidden_states

SDPA = torch.nn.functional.scaled_dot_product_attention


@contextlib.contextmanager
def attending(rule):
    torch.nn.functional.scaled_dot_product_attention = lambda q, k, v, **options: rule(q[0], k[0], v[0])[None]
    try:
        yield
    finally:
        torch.nn.functional.scaled_dot_product_attention = SDPA


def by_blocks(scores_of, size=256):
    """A rule from a function that gives the scores of some queries, and the values that they weigh."""

    def rule(q, k, v):
        blocks = torch.arange(q.shape[1], device=q.device).split(size)
        return torch.cat(
            [scores.softmax(-1) @ values for scores, values in (scores_of(q, k, v, at) for at in blocks)], 1
        )

    return rule


def band_scores(q, k, v, at, reach):
    keys = torch.arange(max(0, at[0] - reach), min(q.shape[1], at[-1] + reach + 1), device=q.device)
    return (q[:, at] @ k[:, keys].mT).masked_fill((at[:, None] - keys).abs() > reach, -math.inf), v[:, keys]


def band(reach):
    return by_blocks(lambda q, k, v, at: band_scores(q, k, v, at, reach))


def top_keys(count):
    def scores_of(q, k, v, at):
        scores = q[:, at] @ k.mT
        return scores.masked_fill(scores < scores.topk(count).values[..., -1:], -math.inf), v

    return by_blocks(scores_of)


def top_tiles(count):
    def scores_of(q, k, v, at):
        merits = (q[:, at].mean(1, keepdim=True) * torch.stack([tile.mean(1) for tile in k.split(128, 1)], 1)).sum(-1)
        merits[:, [0, -1]] = merits[:, max(0, at[0] // 128 - 1) : at[0] // 128 + 7] = math.inf
        kept = torch.zeros_like(merits).scatter(1, merits.topk(max(10, math.ceil(count / 128))).indices, 1)
        return (q[:, at] @ k.mT).masked_fill(kept.repeat_interleave(128, 1)[:, None, : k.shape[1]] == 0, -math.inf), v

    return by_blocks(scores_of, 768)


def windowed(model, ids, span=1022, trail=1, context="windows"):
    """The blended last layer without its end tokens, and the mean of the windows' first tokens."""
    body = ids[1 : len(ids) - trail]
    count = math.ceil((len(body) - span) / (span // 2 if context == "windows" else span - span // 8 - 1)) + 1
    rows, weights, firsts = 0, 0, []
    for window in range(count):
        start = (len(body) - span) * window // (count - 1)
        states = torch.tensor(hidden_states(model, ids[:1] + body[start : start + span] + ids[len(ids) - trail :])[-1])
        rise = torch.arange(1, span + 1).clamp(max=span // 8 + 1)
        weight = torch.minimum(rise if window else rise[-1], rise.flip(0) if window < count - 1 else rise[-1])[:, None]
        around = (0, 0, start, len(body) - span - start)
        rows += torch.nn.functional.pad(weight * states[1 : span + 1], around)
        weights += torch.nn.functional.pad(weight, around)
        firsts.append(states[0])
    return (rows / weights).numpy(), torch.stack(firsts).mean(0).numpy()
