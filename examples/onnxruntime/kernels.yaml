# The same kernels for the single-purpose tools.
name: triton_kernel_infos
targets: [sm_80, sm_90a]
kernels:
  softmax:
    source: softmax.py
    abi: packed
    types: {T: [fp32, fp16]}
    args: {out: T*, x: const T*, x_stride: i32, out_stride: i32, cols: i32}
    configs:
      - {constants: {BLOCK_SIZE: 1024}, options: {num_warps: 4}}
      - {constants: {BLOCK_SIZE: 4096}, options: {num_warps: 8}}
    grid: [1] # the operator chooses the real one
