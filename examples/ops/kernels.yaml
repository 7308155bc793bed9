name: norms
targets: [cpu, sm_80, sm_90a]
kernels:
  rms_norm:
    source: {cpu: rms_norm.c, cuda: rms_norm.py}
    args:
      x: {type: const fp32*, shape: [rows, cols], strides: [x_stride, 1]}
      weight: {type: const fp32*, shape: [cols]}
      out: {type: fp32*, shape: [rows, cols], role: out}
      x_stride: i32
      cols: i32
      eps: fp32
    host_args: {rows: i32}
    configs:
      - {targets: [cpu]}
      - {targets: [sm_80, sm_90a], constants: {BLOCK: 4096}, when: cols <= BLOCK}
    grid: [rows]
