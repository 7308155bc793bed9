name: quickstart
targets: [sm_80, sm_90a, sm_100a, sm_120a, cpu]
kernels:
  # Triton on the GPU and C on the CPU, behind one function.
  scale_add:
    source: {cuda: kernels.py, cpu: scale_add.c}
    args:
      x: {type: const fp32*, shape: [n]}
      y: {type: const fp32*, shape: [n]}
      out: {type: fp32*, shape: [n], role: out}
      alpha: fp32
      n: i32
    constants: {BLOCK: 1024}
    grid: ["cdiv(n, BLOCK)"]
    reference: reference.py:scale_add
    tests:
      - {n: 1, alpha: 2.0}
      - {n: 5000, alpha: -0.125}

  # One function for each type. A call takes the first BLOCK that covers its rows, in a
  # faster variant if the pointers and `cols` are multiples of 16.
  softmax:
    source: kernels.py
    types: {T: [fp32, fp16]}
    args:
      x: {type: const T*, shape: [rows, cols]}
      out: {type: T*, shape: [rows, cols], role: out}
      cols: i32
    host_args: {rows: i32}
    aligned: [x, out, cols]
    constants: {BLOCK: [256, 4096]}
    when: cols <= BLOCK
    grid: [rows]
    reference: reference.py:softmax
    tests:
      - {rows: 3, cols: 208}
      - {rows: 8, cols: 3000}

  # A CUDA template.
  relu:
    source: relu.cu
    entry: relu<T>
    types: {T: [fp32, i32]}
    args:
      x: {type: const T*, shape: [n]}
      out: {type: T*, shape: [n], role: out}
      n: i32
    block: [256]
    grid: ["cdiv(n, 256)"]
    reference: reference.py:relu
    tests:
      - {n: 1000}
