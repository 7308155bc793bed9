from array import array

import norms_python

x = memoryview(array("f", [3, 3, -3, 3])).cast("B").cast("f", [1, 4])
out = memoryview(bytearray(16)).cast("f", [1, 4])
norms_python.rms_norm(x, array("f", [1, 2, 3, 4]), out, eps=0.0)
print(out.tolist())
