name: zoo
targets: [cpu]
kernels:
  scale_add:
    source: &source {cpu: zoo.cpp, cuda: zoo.cu}
    entry: scale_add<T>
    types: {T: [fp32, i32]}
    args:
      x: {type: const T*, shape: [n]}
      y: {type: const T*, shape: [n]}
      out: {type: T*, shape: [n], role: out}
      alpha: T
      n: i32
    block: [1]
    grid: [n]

  # Its stride is its own, so views need no copy.
  row_sums:
    source: *source
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [stride, 1]}
      sums: {type: fp32*, shape: [rows], role: out}
      seen_stride: {type: i32*, shape: [], role: out}
      stride: i32
      cols: i32
    host_args: {rows: i16}
    block: [1]
    grid: [rows]

  # Its stride is the output's too, and it has no variant for unaligned pointers.
  twice:
    source: *source
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [stride, 1]}
      out: {type: fp32*, shape: [rows, cols], strides: [stride, 1], role: out}
      stride: i32
      cols: i32
    host_args: {rows: i32}
    aligned: [x, out]
    when: cols <= 100
    block: [1]
    grid: [rows]

  accumulate:
    source: *source
    args:
      total: {type: fp32*, shape: [rows, cols], strides: [stride, 1]}
      x: {type: const fp32*, shape: [cols]}
      stride: i32
      cols: i32
    host_args: {rows: i32}
    block: [1]
    grid: [rows]

  add_bias:
    source: *source
    args:
      x: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      bias: {type: const fp32*, shape: [n]}
      has_bias: {type: bool, value: bias != null}
    host_args: {n: i32}
    block: [1]
    grid: [n]

  histogram:
    source: *source
    args:
      values: {type: const i32*, shape: [n]}
      counts: {type: i32*, shape: [bins], role: zeroed}
      n: i32
      bins: i32
    block: [1]
    grid: [1]

  column_scan:
    source: *source
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [1, rows]}
      out: {type: fp32*, shape: [rows, cols], strides: [1, rows], role: out}
      rows: i32
    host_args: {cols: i32}
    block: [1]
    grid: [cols]

  iota:
    source: *source
    entry: iota<Out>
    types: {Out: [fp32, i32]}
    args:
      out: {type: Out*, shape: [n], role: out}
    host_args: {n: i32}
    block: [1]
    grid: [n]

  # Its names are Python's keywords, or differ only in case.
  max:
    source: *source
    entry: split
    args:
      in: {type: const fp32*, shape: [n]}
      even: {type: fp32*, shape: ["cdiv(n, 2)"], role: out}
      odd: {type: fp32*, shape: [n / 2], role: out}
      name: bool
      lambda: fp32
      N: i8
    host_args: {n: i32}
    block: [1]
    grid: [n]

  blend:
    source: *source
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [xy_row, xy_col]}
      y: {type: const fp32*, shape: [rows, cols], strides: [xy_row, xy_col]}
      z: {type: const fp32*, shape: [rows, cols], strides: [z_row, z_col]}
      out: {type: fp32*, shape: [rows, cols], strides: [out_row, out_col], role: out}
      cols: i32
      xy_row: i32
      xy_col: i32
      z_row: i32
      z_col: {type: i32, specialize: [0, 1]}
      out_row: i32
      out_col: i32
    host_args: {rows: i32}
    block: [1]
    grid: [rows]

  count_calls:
    source: *source
    args:
      x: const fp32*
      calls: {type: i32*, shape: [], specialize: [null, any]}
      out: {type: fp32*, shape: [], role: out}
    block: [1]
    grid: [1]

  affine:
    source: *source
    args:
      x: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      line: bytes
    host_args: {n: i32}
    block: [1]
    grid: [n]

  handshake:
    source: *source
    args:
      flags: {type: i32*, shape: [3]}
    block: [1]
    grid: [1]
