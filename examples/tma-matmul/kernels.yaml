# A persistent matmul, c = a @ b.T, with TMA descriptors built on the host or on the device.
#   kiln test kernels.yaml --out out
name: tma
targets: [sm_90a]
kernels:
  matmul: &matmul
    source: matmul.py
    entry: host_descriptors
    types: {T: [fp16, bf16]}
    args:
      a: {type: const T*, shape: [M, K], descriptor: [BM, BK]}
      b: {type: const T*, shape: [N, K], descriptor: [BN, BK]}
      c: {type: T*, shape: [M, N], descriptor: [BM, BN], role: out}
      M: i32
      N: i32
      K: i32
      workers: {type: i32, value: sm_count}
    # TMA needs each row to start at a multiple of 16 bytes.
    requires: [N % 8 == 0, K % 8 == 0]
    constants: {BK: 64, GROUP: 8}
    configs:
      - {constants: {BM: 128, BN: 256}, options: {num_warps: 8, num_stages: 3}}
      - {constants: {BM: 64, BN: 128}, options: {num_warps: 4, num_stages: 4}}
    tune_by: ["next_pow2(M)", N, K]
    grid: ["min(workers, cdiv(M, BM) * cdiv(N, BN))"]
    reference: reference.py:matmul
    tests:
      - {M: 5, N: 24, K: 40}
      - {M: 300, N: 520, K: 200}
      # More tiles than any GPU has multiprocessors.
      - {M: 4096, N: 2048, K: 256}

  # The launcher supplies the scratch memory that this form needs.
  matmul_on_device:
    <<: *matmul
    entry: device_descriptors
    args:
      a: {type: const T*, shape: [M, K]}
      b: {type: const T*, shape: [N, K]}
      c: {type: T*, shape: [M, N], role: out}
      M: i32
      N: i32
      K: i32
      workers: {type: i32, value: sm_count}
    aligned: [a, b, c]
    fallback: false
