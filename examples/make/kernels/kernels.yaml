name: demo
targets: [cpu, sm_80, sm_90a]
kernels:
  scale:
    source: {cuda: scale.py, cpu: scale.c}
    args:
      x: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      factor: fp32
      n: i32
    constants: {BLOCK: 256}
    grid: ["cdiv(n, BLOCK)"]
    reference: reference.py:scale
    tests:
      - {n: 1000, factor: 0.5}

  square:
    source: square.cu
    targets: [sm_80, sm_90a]
    compiler: nvrtc
    args:
      x: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      n: i32
    block: [256]
    grid: ["cdiv(n, 256)"]
    reference: reference.py:square
    tests:
      - {n: 1000}
