# Recorded by `kiln record`, which keeps your edits when it adds to this file.
name: kernels
targets: [sm_90a]
kernels:
  scale:
    source: scale.py
    args:
      x: const fp32*
      out: fp32*
      factor: fp32
      n: i32
      WIDTH: {type: i32, value: next_pow2(n), specialize: [64]}
    aligned: [x, out, n]
    options: {num_warps: 4, num_stages: 3}
    configs:
      - {constants: {BLOCK: 32}}
      - {constants: {BLOCK: 64}}
    tune_by: [n]
    grid: ["cdiv(n, BLOCK)"]
    tests:
      - {x: [48], out: [48], factor: 2.0, n: 48, recorded: kernels.recorded/scale-f5424c54.npz}

  # The caller passes the grid, as no formula for it follows from the code.
  clear:
    source: scale.py
    args:
      x: fp32*
      n: i32
    host_args: {grid_x: i32}
    aligned: [x, n]
    grid: [grid_x]
    tests:
      - {x: [48], n: 48, grid_x: 48, recorded: kernels.recorded/clear-d6715027.npz}
