name: akg
targets: [sm_70]
kernels:
  # Two static kernels, unedited from AKG's TVM back end.
  sub_add:
    source: Fused_Sub_Add.ptx
    mapping: {file: Fused_Sub_Add.json, outputs: [-1]}
    args:
      a: &input {type: const fp32*, shape: [128, 1000]}
      b: *input
      c: *input
      out: &output {type: fp32*, shape: [128, 1000]}
    reference: reference.py:sub_add
    tests: [{}]

  mul_broadcast:
    source: Fused_Mul_Broadcast.ptx
    mapping: {file: Fused_Mul_Broadcast.json, outputs: [-1]}
    args:
      a: *input
      b: {type: const fp32*, shape: [1, 1000]}
      out: *output
    reference: reference.py:mul_broadcast
    tests: [{}]

  # A dynamic kernel, lowered by MLIR, with a mapping written in AKG's format. It takes two
  # memrefs and a tile size.
  double2d:
    source: double2d.ptx
    mapping: {file: double2d.json, outputs: [-1]}
    args:
      a: {type: const fp32*, shape: [rows, cols]}
      out: {type: fp32*, shape: [rows, cols]}
    host_args: {rows: i64, cols: i64}
    # It has one thread for each column, and the solver gives 33 to 62 columns only 32 threads.
    requires: ["cols <= 32 or 63 <= cols <= 1024"]
    reference: reference.py:double2d
    tests:
      - {rows: 3, cols: 7}
      - {rows: 100, cols: 1000}
