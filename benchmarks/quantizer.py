"""Time one search and update of our codebook, beside vector-quantize-pytorch's.

python -m benchmarks.quantizer
"""

import torch
from torch.nn import functional as F
from vector_quantize_pytorch import VectorQuantize

from benchmarks.timing import machine, median_seconds
from eegloom.tokenizer.quantizer import Codebook


def compare(codes: int, width: int, patches: int) -> str:
    """Time both codebooks on one batch of patches, and return a line of results."""
    latents = F.normalize(torch.randn(patches, width))
    ours = Codebook(codes, width)
    stock = VectorQuantize(width, codes, use_cosine_sim=True, dead_code_threshold_ratio=0.2)
    seconds = median_seconds(
        {
            "ours": lambda: ours.update(
                latents, ours.nearest(latents), decay=0.9, revive_below=0.2
            ),
            "stock": lambda: stock(latents[None]),
        },
        rounds=30,
    )
    return (
        f"{codes} x {width} codes, {patches} patches: {seconds['ours'] * 1000:.1f} ms against "
        f"{seconds['stock'] * 1000:.1f} ms, {seconds['stock'] / seconds['ours']:.1f}x"
    )


if __name__ == "__main__":
    print(machine(), compare(1024, 16, 1216), compare(8192, 64, 2048), sep="\n")
