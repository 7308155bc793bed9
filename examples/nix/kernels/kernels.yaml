name: counting
targets: [cpu, sm_90a]
kernels:
  iota:
    source: {cuda: iota.py, cpu: iota.c}
    args:
      out: {type: i32*, shape: [n], role: out}
      n: i32
    constants: {BLOCK: 128}
    grid: ["cdiv(n, BLOCK)"]
    reference: reference.py:iota
    tests:
      - {n: 300}
