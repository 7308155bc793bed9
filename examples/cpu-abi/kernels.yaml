# One kernel in each CPU calling convention. The assembly is for x86-64.
name: cpu_abi
targets: [cpu]
kernels:
  # Plain C++: a template, which asks <kiln_cpu.h> for its place in the grid.
  row_sums:
    source: row_sums.cpp
    entry: row_sums<T>
    types: {T: [fp32, bf16]}
    args:
      x: {type: const T*, shape: [rows, cols]}
      out: {type: fp32*, shape: [rows], role: out}
      cols: i32
    host_args: {rows: i32}
    grid: [rows]
    reference: reference.py:row_sums
    tolerance: {rtol: 1e-4, atol: 1e-4}
    tests:
      - {rows: 37, cols: 100}

  # LLVM IR as triton-cpu emits it: plain pointers, then program ids, then the grid.
  scale:
    source: scale.ll
    abi: triton-cpu
    args:
      x: {type: const fp32*, shape: [rows, cols]}
      out: {type: fp32*, shape: [rows, cols], role: out}
      factor: fp32
    host_args: {rows: i32, cols: i32}
    grid: [cols, rows]
    reference: reference.py:scale
    tests:
      - {rows: 5, cols: 7, factor: 0.125}

  # fill.mlir, lowered as triton-shared does: unranked memrefs, then the grid, then program ids.
  fill:
    source: fill.x86_64.s
    abi: triton-shared
    args:
      out: {type: i32*, shape: [n], role: out}
      k: i32
    host_args: {n: i32}
    grid: [n]
    reference: reference.py:fill
    tests:
      - {n: 1000, k: 3}

  # A Triton softmax, through triton-ascend to softmax.linalg.mlir, and on through stock MLIR.
  softmax:
    source: softmax.x86_64.s
    entry: sm
    abi: triton-ascend
    args:
      out: {type: fp32*, shape: [rows, cols], strides: [out_stride, 1], role: out}
      x: {type: const fp32*, shape: [rows, cols], strides: [x_stride, 1]}
      x_stride: i32
      out_stride: i32
      cols: i32
    host_args: {rows: i32}
    when: cols <= 1024
    grid: [rows]
    reference: reference.py:softmax
    tests:
      - {rows: 9, cols: 1000, x_stride: 1024, out_stride: 1000}
      - {rows: 2, cols: 1, x_stride: 1, out_stride: 3}

  # MLIR's ranked memrefs, whose sizes and strides come from `shape` and `strides`.
  transpose:
    source: transpose.c
    abi: memref
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [stride, 1]}
      out: {type: fp32*, shape: [cols, rows], role: out}
    host_args: {rows: i32, cols: i32, stride: i32}
    reference: reference.py:transpose
    tests:
      - {rows: 3, cols: 5, stride: 8}
