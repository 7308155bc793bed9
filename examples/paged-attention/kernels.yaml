# Decoding attention over a paged cache, with an optional pointer and hand-made test inputs.
#   kiln test kernels.yaml --out out
name: paged
targets: [sm_80, sm_90a]
kernels:
  attention:
    source: attention.py
    entry: paged_attention
    args:
      query: {type: const fp16*, shape: [sequences, kv_heads * group, DIM]}
      keys: {type: const fp16*, shape: [pages, PAGE, kv_heads, DIM]}
      values: {type: const fp16*, shape: [pages, PAGE, kv_heads, DIM]}
      page_table: {type: const i32*, shape: [sequences, max_pages]}
      lengths: {type: const i32*, shape: [sequences]}
      # The caller may pass NULL, which the kernel sees as None.
      slopes: {type: const fp32*, shape: [kv_heads * group], specialize: [null, any]}
      out: {type: fp16*, shape: [sequences, kv_heads * group, DIM], role: out}
      scale: fp32
      kv_heads: i32
      group: i32
      max_pages: i32
      DIM: {type: i32, specialize: [64, 128]}
      PAGE: {type: i32, specialize: [16]}
    host_args: {sequences: i32, pages: i32}
    aligned: [query, keys, values, out]
    fallback: false
    constants: {HEADS: 16, TOKENS: 64}
    options: {num_warps: 4}
    when: group <= HEADS
    grid: [sequences, kv_heads]
    inputs: reference.py:fill_pages
    reference: reference.py:paged_attention
    tolerance: {rtol: 0.005, atol: 0.005}
    tests:
      - {sequences: 1, kv_heads: 1, group: 1, DIM: 64, PAGE: 16, max_pages: 1, pages: 1, scale: 0.125, slopes: null}
      - {sequences: 5, kv_heads: 2, group: 3, DIM: 64, PAGE: 16, max_pages: 9, pages: 50, scale: 0.125}
      - {sequences: 8, kv_heads: 4, group: 8, DIM: 128, PAGE: 16, max_pages: 40, pages: 333, scale: 0.09, slopes: null}
      - {sequences: 8, kv_heads: 4, group: 8, DIM: 128, PAGE: 16, max_pages: 40, pages: 333, scale: 0.09}
