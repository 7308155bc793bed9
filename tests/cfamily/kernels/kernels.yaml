name: sampler
targets: [sm_90a]
kernels:
  affine:
    source: features.cu
    entry: affine<T>
    types: {T: [fp16, bf16, fp8e4nv, i64]}
    args:
      x: {type: const T*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      negate: bool
      by: bytes
      more: fp16
      n: i32
    block: [128]
    grid: ["cdiv(n, 128)"]
    reference: reference.py:affine
    tests:
      # A shift of 3, and a scale of 2.
      - {n: 1000, negate: true, more: 1.5, by: "03000000000000000000000000000040"}

  filter:
    source: features.cu
    args:
      x: {type: const fp32*, shape: [35]}
      out: {type: fp32*, shape: [32], role: out}
    host_args:
      weights: {type: const fp32*, shape: [4], symbol: taps}
    block: [32]
    grid: [1]
    reference: reference.py:filtered
    tests: [{}]

  reverse:
    source: features.cu
    args:
      x: {type: const i32*, shape: [n]}
      out: {type: i32*, shape: [n], role: out}
      n: i32
    block: [256]
    grid: [1]
    shared: 4 * n
    reference: reference.py:reverse
    tests: [{n: 100}, {n: 12288}, {n: 30000}]

  clustered:
    source: features.cu
    args: &eight_blocks
      out: {type: i32*, shape: [8], role: out}
    options: {num_ctas: 2, launch_pdl: [false, true]}
    block: [1]
    grid: [4]
    reference: reference.py:clusters
    tests: [{}]

  own_clusters:
    source: features.cu
    args: *eight_blocks
    block: [1]
    grid: [8]
    reference: reference.py:clusters
    tests: [{}]

  tiles:
    source: features.cu
    args:
      out: {type: fp32*, shape: [rows, cols], role: out}
      x: {type: const fp32*, shape: [rows, cols], strides: [cols + 4, 1], descriptor: [8, 32]}
      cols: i32
    host_args: {rows: i32}
    block: [32]
    grid: [cols / 32, rows / 8]
    reference: reference.py:copy
    tests: [{rows: 24, cols: 64}]
