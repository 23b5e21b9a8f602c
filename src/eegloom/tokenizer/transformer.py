"""A transformer over the patches of a window, told each patch's electrode and second."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.corpus.settings import MAX_WINDOW_S

UNKNOWN_ELECTRODE = 0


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
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.attention_out(attended)
        return torch.add(tokens, self.mlp(tokens))


class PatchTransformer(nn.Module):
    def __init__(
        self, *, inputs: int, width: int, heads: int, blocks: int, electrodes: int
    ) -> None:
        super().__init__()
        self.stem = nn.Linear(inputs, width)
        # Rows that training never reaches stay zero, so new electrodes and longer windows work.
        self.electrode = nn.Embedding(electrodes + 1, width, padding_idx=UNKNOWN_ELECTRODE)
        self.time = nn.Parameter(torch.zeros(MAX_WINDOW_S, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(blocks)))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        nn.init.normal_(self.electrode.weight[1:], std=0.2)

    def forward(self, patches: Tensor, electrodes: Tensor) -> Tensor:
        """(window, channel, patch, input) and (channel,) to (window, channel, patch, width)."""
        place = self.electrode(electrodes)[:, None] + self.time[: patches.shape[2]]
        tokens = (self.stem(patches) + place).flatten(1, 2)
        return torch.unflatten(self.norm(self.blocks(tokens)), 1, patches.shape[1:3])
