"""The test inputs that random numbers cannot supply, and what the kernel must compute."""

import numpy as np


def fill_pages(page_table, lengths, slopes, pages, PAGE):
    random = np.random.default_rng(0)
    page_table[...] = random.permutation(pages)[: page_table.size].reshape(page_table.shape)
    # From a full sequence down to an empty one.
    lengths[...] = np.linspace(page_table.shape[1] * PAGE, 0, lengths.size).astype(np.int32)
    if slopes is not None:
        slopes[...] = 0.5 ** np.linspace(1, 8, slopes.size)


def paged_attention(query, keys, values, page_table, lengths, slopes, out, scale, group):
    for sequence, length in enumerate(lengths):
        if length == 0:
            out[sequence] = 0
            continue
        k, v = (
            np.concatenate(cache[page_table[sequence]])[:length].repeat(group, axis=1)
            for cache in (keys, values)
        )
        score = np.einsum("hd,thd->ht", query[sequence], k) * scale
        if slopes is not None:
            score -= slopes[:, None] * np.arange(length)[::-1]
        weight = np.exp(score - score.max(1, keepdims=True))
        out[sequence] = np.einsum("ht,thd->hd", weight / weight.sum(1, keepdims=True), v)
