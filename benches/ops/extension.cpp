// The example's operator, as it is usually written.
#include <torch/extension.h>

#include "norms.h"

static at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weights, double eps) {
  TORCH_CHECK(input.dim() == 2 && weights.dim() == 1 && weights.size(0) == input.size(1));
  const at::Tensor x = input.contiguous(), weight = weights.contiguous(), out = at::empty_like(x);
  const kiln_status status =
      norms_rms_norm(kiln_cpu(), x.data_ptr<float>(), weight.data_ptr<float>(),
                     out.data_ptr<float>(), x.stride(0), x.size(1), eps, x.size(0));
  TORCH_CHECK(status == KILN_OK, kiln_status_message(status));
  return out;
}

TORCH_LIBRARY(norms, library) {
  library.def("rms_norm", rms_norm);
}
