"""Embeddings that tell a patch its electrode and its second."""

import torch
from torch import Tensor, nn

UNKNOWN_ELECTRODE = 0
MAX_PATCHES = 60
"""Seconds of a window that get an embedding of their own. Stored weights have this many rows."""


class PositionEmbedding(nn.Module):
    """Rows that training never reaches stay zero, so new electrodes and longer windows work."""

    def __init__(self, electrodes: int, width: int) -> None:
        super().__init__()
        self.electrode = nn.Embedding(electrodes + 1, width, padding_idx=UNKNOWN_ELECTRODE)
        self.time = nn.Parameter(torch.zeros(MAX_PATCHES, width))
        nn.init.normal_(self.electrode.weight[1:], std=0.2)

    def forward(self, patches: Tensor, electrodes: Tensor) -> Tensor:
        """Add them to (window, channel, patch, width)."""
        seconds = torch.arange(patches.shape[2], device=patches.device).clamp(max=MAX_PATCHES - 1)
        return torch.add(patches, self.electrode(electrodes)[:, None] + self.time[seconds])
