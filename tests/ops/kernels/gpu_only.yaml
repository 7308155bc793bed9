name: gpu_only
targets: [sm_90a]
kernels:
  # It builds its descriptors on the device, in scratch memory.
  tma_copy:
    source: gpu_only.py
    args:
      x: {type: const fp32*, shape: [rows, cols]}
      out: {type: fp32*, shape: [rows, cols], role: out}
      rows: i32
      cols: i32
    aligned: [x, out, cols]
    fallback: false
    constants: {BLOCK: 32}
    grid: ["cdiv(rows, BLOCK)", "cdiv(cols, BLOCK)"]

  look_up:
    source: gpu_only.cu
    compiler: nvrtc
    args:
      keys: {type: const i32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
    host_args:
      values: {type: const fp32*, shape: [4], symbol: table}
      n: i32
    block: [1]
    grid: [n]
