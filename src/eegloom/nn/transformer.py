"""A pre-norm transformer block."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MAX_SEQUENCES = 65_535  # CUDA's fused attention refuses a larger batch.
_SCORES_IN_CACHE = 1_500_000
_REGISTER_WIDTH = 32  # The bfloat16 values in one AVX-512 register.


class SelfAttention(nn.Module):
    """Self-attention with a residual connection."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=1e-6)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """Map (window, token, width) to the same shape. `bias` is added to the scores."""
        projected = self.query_key_value(self.attention_norm(tokens))
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = attend(query, key, value, bias)
        return torch.add(tokens, self.attention_out(attended.transpose(1, 2).flatten(2)))


class Block(SelfAttention):
    """Self-attention and then an MLP, each with a residual connection."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        tokens = super().forward(tokens, bias)
        return torch.add(tokens, self.mlp(tokens))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply scaled dot-product attention to tensors of (window, head, token, width)."""
    if (chunks := count_attention_chunks(query)) > 1:
        whole = [query, key, value]
        if bias is not None:
            whole.append(bias.expand(len(query), *(1, 1, 1, *bias.shape)[-3:]))
        split = zip(*(tensor.tensor_split(chunks) for tensor in whole), strict=True)
        return torch.cat([attend(*chunk) for chunk in split])
    if bias is not None:
        return F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:
        return _attend_in_chunks(query, key, value)
    return F.scaled_dot_product_attention(query, key, value)


def count_attention_chunks(batch: Tensor, sequences_per_row: int = 1) -> int:
    """Return into how many chunks a batch must be split for attention to take each at once."""
    if torch.compiler.is_exporting():  # An exported network must not depend on its batch size.
        return 1
    return max(1, math.ceil(batch.shape[0] / (_MAX_SEQUENCES // sequences_per_row)))


def _attend_in_chunks(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend to a few windows at a time, which beats torch's fused kernel in bfloat16 on a CPU.

    The products are fastest when rows fill whole registers and the scores stay in the cache. On an
    AMD EPYC core with torch 2.13, forward and backward are 1.6 to 4 times as fast for 16 to 257
    tokens.
    """
    _, heads, tokens, width = query.shape
    padding = (0, -width % _REGISTER_WIDTH)
    windows = max(1, _SCORES_IN_CACHE // (heads * tokens**2))
    queries = F.pad(query * width**-0.5, padding).contiguous().split(windows)
    keys = F.pad(key, padding).mT.contiguous().split(windows)
    values = F.pad(value, padding).contiguous().split(windows)
    attended = [(q @ k).softmax(-1) @ v for q, k, v in zip(queries, keys, values, strict=True)]
    return torch.cat(attended)[..., :width]
