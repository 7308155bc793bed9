# A stand-in for CANN: see cann/tools/bisheng_compiler/bin/bisheng.
ascend: cann
