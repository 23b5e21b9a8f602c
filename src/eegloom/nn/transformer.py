"""A pre-norm transformer block."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CACHED_SCORES = 1_500_000


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width, eps=1e-6)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(window, token, width) to the same."""
        projected = self.query_key_value(self.attention_norm(tokens))
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.attention_out(attend(query, key, value).transpose(1, 2).flatten(2))
        return torch.add(tokens, self.mlp(tokens))


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is (window, head, token, width). On a CPU, the fused kernel is slow in bfloat16."""
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(query, key, value)
    _, heads, tokens, width = query.shape
    # Products are fastest on whole, contiguous registers, and on scores that stay in the cache.
    parts = [F.pad(part, (0, -width % 32)) for part in (query * width**-0.5, key, value)]
    windows = max(1, _CACHED_SCORES // (heads * tokens**2))
    pieces = (part.contiguous().split(windows) for part in (parts[0], parts[1].mT, parts[2]))
    attended = [(q @ k).softmax(-1) @ v for q, k, v in zip(*pieces, strict=True)]
    return torch.cat(attended)[..., :width]
