name: host
targets: [cpu]
kernels:
  visit:
    source: cpu.c
    args: {visits: {type: i32*, shape: [z, y, x]}}
    host_args: {x: i32, y: i32, z: i32}
    grid: [x, y, z]
  whose:
    source: cpu.c
    args: {threads: u64*, microseconds: i32, idle: i32}
    host_args: {n: i32}
    grid: [n]
  clear:
    source: cpu.c
    entry: nothing
    args: {}
    host_args:
      out: {type: i16*, shape: [a, b, c], strides: [sa, sb, sc], role: zeroed}
      a: i64
      b: i64
      c: i64
      sa: i64
      sb: i64
      sc: i64
  report:
    source: cpu.c
    args:
      out: i64*
      wide: {type: i64, value: sm_count}
      narrow: {type: i32, value: n * n / d}
    host_args: {n: i64, d: i64}
    requires: [n != 13]
  tagged:
    source: cpu.c
    args: {out: i32*}
    host_args:
      n: i32
      mode: {type: u64, specialize: [0, any]}
    aligned: [out]
    constants: {TAG: [10, 20, 30]}
    when: n <= TAG
    tune_by: ["n / 4"]
