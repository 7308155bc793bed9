name: kinds
targets: [cpu]
x-common: &common {source: {cpu: kinds.cpp, cuda: kinds.cu}, block: [1], grid: [1]}
x-input: &input {type: const fp32*, shape: [n]}
x-output: &output {type: fp32*, shape: [n], role: out}
x-matrix: &matrix {type: fp32*, shape: [rows, cols], role: out}
kernels:
  functional:
    <<: *common
    entry: scale
    args: {x: *input, out: *output, alpha: fp32, n: i32}
  in_place:
    <<: *common
    entry: add_reversed
    args: {total: {type: fp32*, shape: [n]}, x: *input, n: i32}
  in_place_with_output:
    <<: *common
    entry: exchange
    args: {state: {type: fp32*, shape: [n]}, x: *input, previous: *output, n: i32}
  zeroed:
    <<: *common
    entry: add_reversed
    args: {total: {<<: *output, role: zeroed}, x: *input, n: i32}
  out_argument:
    <<: *common
    entry: scale
    args: {x: *input, out: {type: fp32*, role: out}, alpha: fp32, n: i32}
  two_outputs:
    <<: *common
    entry: count_and_copy
    args: {x: *input, count: {type: i32*, shape: [], role: out}, out: *output, n: i32}
  optional:
    <<: *common
    entry: add_optional
    args: {x: *input, out: *output, bias: {<<: *input, specialize: [null, any]}, n: i32}
  strided:
    <<: *common
    entry: gather_rows
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [stride, 1]}
      out: *matrix
      stride: i32
      rows: i32
      cols: i32
  column_major:
    <<: *common
    entry: scale
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [1, rows]}
      out: {<<: *matrix, strides: [1, rows]}
      alpha: fp32
      n: {type: i32, value: rows * cols}
    host_args: {rows: i32, cols: i32}
  shapeless:
    <<: *common
    entry: gather_rows
    args: {x: const fp32*, out: *matrix, stride: i32, rows: i32, cols: i32}
  undeclared_stride:
    <<: *common
    entry: gather_rows
    args: {x: {type: const fp32*, shape: [rows, cols]}, out: *matrix, stride: i32, rows: i32, cols: i32}
  no_input:
    <<: *common
    entry: iota
    args: {out: *output, n: i32}
  small_struct:
    <<: *common
    entry: scale_by_struct
    args: {x: *input, out: *output, factor: bytes, n: i32}
  swap:
    <<: *common
    args:
      a: {type: i8*, shape: [rows, cols], strides: [a_row, a_col]}
      b: {type: i8*, shape: [rows, cols], strides: [b_row, b_col]}
      rows: i32
      cols: i32
      a_row: i32
      a_col: i32
      b_row: i32
      b_col: i32
  split_bits:
    <<: *common
    args: {out: {type: u32*, shape: [3], role: out}, wide: u64, negative: i64}
  append_by_struct:
    <<: *common
    args: {update: bytes}
  append_and_return:
    <<: *common
    args: {update: bytes, out: {type: fp32*, shape: [], role: out}}
  append_by_address:
    <<: *common
    args: {address: u64, digit: fp32}
