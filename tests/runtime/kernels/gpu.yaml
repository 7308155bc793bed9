name: gpu
targets: [sm_90a, gfx90a]
x-both: &both {source: {cuda: features.cu, hip: features.cu}, block: [1], grid: [1]}
x-cuda: &cuda {source: features.cu, block: [1], grid: [1]}
kernels:
  fill:
    <<: *both
    args: {out: {type: i32*, shape: [n]}, value: i32, n: i32}
    block: [256]
    grid: ["cdiv(n, 256)"]
  any_grid:
    <<: *both
    entry: nothing
    args: {}
    host_args: {x: i64, y: i64, z: i64, threads: i32}
    block: [threads]
    grid: [x, y, z]
  together:
    <<: *both
    entry: nothing
    args: {}
    options: {launch_cooperative_grid: true}
  staged:
    <<: *both
    args: {out: i32*, bytes: i32}
    block: [4]
    shared: bytes
  count:
    <<: *both
    args:
      out: {type: i32*, shape: [rows, cols], strides: [stride, 1], role: zeroed}
      stride: i32
    host_args: {rows: i32, cols: i32, launched: i32}
    block: [cols]
    grid: [launched]
  look_up:
    <<: *both
    args: {out: i32*}
    host_args:
      values: {type: const i32*, shape: [n], symbol: table}
      n: i32
    block: [4]
  affine:
    <<: *both
    args: {out: i64*, flag: bool, by: bytes, x: i64}
  scalars:
    <<: *cuda
    args: {out: fp64*, a: fp32, h: fp16, i: i32, b: bf16, j: i32, flag: bool, big: i64}
  clustered:
    <<: *cuda
    args: {out: i32*}
    options: {num_ctas: 2}
    grid: [4]
  cooperative:
    <<: *cuda
    args: {out: i32*}
    options: {launch_cooperative_grid: true}
  dependent:
    <<: *cuda
    args: {out: i32*}
    options: {launch_pdl: true}
  seven:
    source: seven.ptx
    args: {out: i32*}
    block: [1]
    grid: [1]
  optional:
    source: features.py
    args:
      x: i32*
      bias: {type: const i32*, specialize: [null, any]}
      stride: {type: i32, specialize: [1, any]}
      n: i32
    constants: {BLOCK: 128}
    when: n <= BLOCK
    grid: [1]
  device_tma:
    source: features.py
    targets: [cuda]
    args: {x: const fp32*, out: fp32*, rows: i32}
    grid: ["cdiv(rows, 16)"]
  host_tma:
    source: features.py
    targets: [cuda]
    args:
      x: {type: const fp32*, shape: [rows, 64], strides: [stride, 1], descriptor: [16, 64]}
      shift: i32
      out: {type: fp32*, shape: [rows, 64], descriptor: [16, 64]}
    host_args: {rows: i32, stride: i32}
    grid: ["cdiv(rows, 16)"]
  paired:
    source: features.py
    targets: [cuda]
    args: {out: i32*}
    options: {num_ctas: 2}
    grid: [4]
