name: blas
targets: [sm_80, sm_90a, cpu]
kernels:
  saxpy:
    source: {cuda: saxpy.py, cpu: saxpy.c}
    args:
      a: fp32
      x: {type: const fp32*, shape: [n]}
      y: {type: fp32*, shape: [n]}
      n: i32
    constants: {BLOCK: 1024}
    grid: ["cdiv(n, BLOCK)"]
