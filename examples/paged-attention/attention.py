"""One decoding step of attention over a paged cache, for sequences of different lengths."""

import triton
import triton.language as tl


@triton.jit
def paged_attention(
    query,  # [sequences, kv_heads * group, DIM]
    keys,  # [pages, PAGE, kv_heads, DIM]
    values,  # as keys
    page_table,  # [sequences, max_pages]: each sequence's pages, in order
    lengths,  # [sequences]
    slopes,  # [kv_heads * group]: ALiBi's penalty for each token of distance; or None
    out,  # as query
    scale,
    kv_heads,
    group,
    max_pages,
    DIM: tl.constexpr,
    PAGE: tl.constexpr,
    HEADS: tl.constexpr,
    TOKENS: tl.constexpr,
):
    sequence, kv_head = tl.program_id(0), tl.program_id(1)
    length = tl.load(lengths + sequence)
    # The query heads that share this key head make the rows of one tile.
    in_group = tl.arange(0, HEADS) < group
    head = kv_head * group + tl.arange(0, HEADS)
    channel = tl.arange(0, DIM)[None, :]
    rows = (sequence * kv_heads * group + head)[:, None] * DIM + channel
    q = tl.load(query + rows, mask=in_group[:, None], other=0.0)
    if slopes is not None:
        slope = tl.load(slopes + head, mask=in_group, other=0.0)

    peak = tl.full((HEADS,), -float("inf"), tl.float32)
    total = tl.zeros((HEADS,), tl.float32)
    mixed = tl.zeros((HEADS, DIM), tl.float32)
    for start in range(0, length, TOKENS):
        token = start + tl.arange(0, TOKENS)
        present = token < length
        page = tl.load(page_table + sequence * max_pages + token // PAGE, mask=present, other=0)
        slot = page.to(tl.int64) * PAGE + token % PAGE
        tile = (slot * kv_heads + kv_head)[:, None] * DIM + channel
        k = tl.load(keys + tile, mask=present[:, None], other=0.0)
        v = tl.load(values + tile, mask=present[:, None], other=0.0)

        score = tl.dot(q, k.T) * scale
        if slopes is not None:
            score -= slope[:, None] * (length - 1 - token)[None, :]
        score = tl.where(present[None, :], score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weight, 1)
        mixed = tl.dot(weight.to(v.dtype), v, mixed * decay[:, None])
        peak = new_peak

    # An empty sequence gives zeros.
    total = tl.where(length > 0, total, 1.0)
    tl.store(out + rows, mixed / total[:, None], mask=in_group[:, None])
