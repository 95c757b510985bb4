"""SAM's attention, without its table of position biases.

For a whole picture that table has 4,096 squared entries a head, and storing it takes longer than
attending. Each entry is a row's term plus a column's. So the queries carry those terms as further
channels, and each key says which row and column it is in.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

QUERIES_IN_CACHE = 128


class SamAttention(nn.Module):
    """Stands in for the attention of a layer of `transformers`' SAM encoder."""

    down: Tensor
    across: Tensor
    places: Tensor

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv, self.project = original.qkv, original.proj
        self.heads = original.num_attention_heads
        side = (len(original.rel_pos_h) + 1) // 2
        distances = torch.arange(side)[:, None] - torch.arange(side) + side - 1
        self.register_buffer("down", original.rel_pos_h.detach()[distances])
        self.register_buffer("across", original.rel_pos_w.detach()[distances])
        marks = torch.eye(side)
        places = torch.cat([marks.repeat_interleave(side, 0), marks.repeat(side, 1)], 1)
        self.register_buffer("places", functional.pad(places, (0, -2 * side % 8)))

    def forward(self, hidden_states: Tensor) -> tuple[Tensor, None]:
        images, side = hidden_states.shape[:2]
        qkv = self.qkv(hidden_states).view(images, side, side, 3, self.heads, -1)
        query, key, value = qkv.permute(3, 0, 4, 1, 2, 5)
        rows = torch.einsum("ihyxc,ykc->ihyxk", query, self.down)
        columns = torch.einsum("ihyxc,xkc->ihyxk", query, self.across)
        spare = rows.new_zeros(*rows.shape[:-1], -2 * side % 8)
        query = torch.cat([query * value.shape[-1] ** -0.5, rows, columns, spare], -1).flatten(2, 3)
        key = torch.cat([key.flatten(2, 3), self.places.expand(images, self.heads, -1, -1)], -1)
        attended = _attend(query, key, value.flatten(2, 3))
        return self.project(attended.transpose(1, 2).reshape(hidden_states.shape)), None


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, scale=1.0)
    # torch's own CPU kernel takes twice as long as these products.
    parts, value = query.split(QUERIES_IN_CACHE, 2), value.contiguous()
    return torch.cat([(part @ key.mT).softmax(-1) @ value for part in parts], 2)
