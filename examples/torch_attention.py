"""Calls fatseq's attention kernel from PyTorch, in place of scaled_dot_product_attention (forward, non-causal).

LD_LIBRARY_PATH=build python examples/torch_attention.py
"""

import ctypes
import math
from collections.abc import Sequence

import torch

PRESCALED = math.log(2)  # the scale for a q that already carries the real scale and log2(e)


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("token_stride", ctypes.c_int64), ("head_stride", ctypes.c_int64))


def stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


class Attention:
    """Attention over sequences packed end to end, as [tokens, heads, head size]."""

    def __init__(self, heads: int, size: int, kernel: str | None = None, softmax: str | None = None) -> None:
        self.handle = ctypes.c_void_p()
        self.library = ctypes.CDLL("libfatseq_attention.so.0")
        self.library.fatseq_attention_last_error.restype = ctypes.c_char_p
        self.shape = (0, heads, size)
        names = [name and name.encode() for name in (kernel, softmax)]
        self.check(self.library.fatseq_attention_create(ctypes.byref(self.handle), heads, size, *names))

    def __del__(self) -> None:
        if self.handle:
            self.library.fatseq_attention_destroy(self.handle)

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.library.fatseq_attention_last_error().decode())

    def plan(self, lengths: Sequence[int]) -> None:
        array = (ctypes.c_int32 * len(lengths))(*lengths)
        self.check(self.library.fatseq_attention_plan(self.handle, array, len(lengths), stream()))
        self.shape = (sum(lengths), *self.shape[1:])

    def __call__(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float = PRESCALED) -> torch.Tensor:
        for x, dtype in ((q, torch.half), (k, torch.half), (v, torch.bfloat16)):
            if not x.is_cuda or x.dtype != dtype or x.shape != self.shape or x.stride(2) != 1:
                raise ValueError(f"q and k must be fp16 and v bf16, on the GPU, with dense rows and shape {self.shape}")
        out = torch.empty(self.shape, dtype=torch.half, device=q.device)
        tensors = [ctypes.byref(Tensor(x.data_ptr(), x.stride(0), x.stride(1))) for x in (q, k, v, out)]
        self.check(self.library.fatseq_attention_run(self.handle, *tensors, ctypes.c_float(scale), stream()))
        return out

    def paths(self) -> tuple[float, float]:
        """The shares of scores on the anchored and the online path, since the last call."""
        shares = ctypes.c_double(), ctypes.c_double()
        self.check(self.library.fatseq_attention_paths(self.handle, *map(ctypes.byref, shares), stream()))
        return shares[0].value, shares[1].value


def scaled_dot_product_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float | None = None, kernel: str | None = None
) -> torch.Tensor:
    """Takes [batch, heads, tokens, head size]. A model would keep one Attention, and plan once for all its layers."""
    batch, heads, tokens, size = q.shape
    attention = Attention(batch * heads, size, kernel)
    attention.plan([tokens])
    packed = [x.reshape(batch * heads, tokens, size).transpose(0, 1) for x in (q.half(), k.half(), v.bfloat16())]
    return attention(packed[0], packed[1], packed[2], scale or size**-0.5).transpose(0, 1).reshape(q.shape).to(q.dtype)


if __name__ == "__main__":
    inputs = torch.randn(3, 2, 20, 4096, 32, device="cuda", dtype=torch.half).unbind()
    ours = scaled_dot_product_attention(*inputs).float()
    theirs = torch.nn.functional.scaled_dot_product_attention(*inputs).float()
    print(f"relative difference from PyTorch: {(ours - theirs).norm() / theirs.norm():.1e}")
