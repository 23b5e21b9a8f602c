import torch

from eegloom.nn.transformer import attend


def test_attention_in_padded_pieces_of_bfloat16_is_that_of_float32():
    parts = torch.randn(3, 5, 10, 257, 20, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attend(*parts.bfloat16()).float(), attend(*parts), atol=0.03, rtol=0)
