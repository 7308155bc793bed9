// Finds and launches kernels by the steps that ONNX Runtime takes. With no CUDA driver it only
// finds them.
#include <cuda.h>
#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "triton_kernel_infos.h"

static void* driver = dlopen("libcuda.so.1", RTLD_NOW);

#define QUOTE(name) #name
#define CUDA(function, ...) \
  check(reinterpret_cast<decltype(&function)>(dlsym(driver, QUOTE(function)))(__VA_ARGS__), #function)

static void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "%s failed with error %d\n", call, result);
  std::exit(1);
}

// Whether the softmax of rows that hold 0, 1, 2, 0, 1, 2, … comes out right.
static bool softmax_is_right(const _TritonKernelInfo& info, CUfunction function) {
  const int rows = 3, cols = info.constants.at("BLOCK_SIZE") / 3 * 3;
  std::vector<float> values(rows * cols);
  for (size_t i = 0; i < values.size(); i++) values[i] = i % 3;
  const size_t bytes = values.size() * sizeof(float);

  struct {
    CUdeviceptr out, x;
    int x_stride, out_stride, cols;
  } arguments = {0, 0, cols, cols, cols};
  CUDA(cuMemAlloc, &arguments.out, bytes);
  CUDA(cuMemAlloc, &arguments.x, bytes);
  CUDA(cuMemcpyHtoD, arguments.x, values.data(), bytes);
  size_t size = sizeof arguments;
  void* config[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                    CU_LAUNCH_PARAM_END};
  CUDA(cuLaunchKernel, function, rows, 1, 1, 32 * info.num_warps, 1, 1, info.shared, nullptr,
       nullptr, config);
  CUDA(cuMemcpyDtoH, values.data(), arguments.out, bytes);

  const double total = (1 + std::exp(1) + std::exp(2)) * (cols / 3);
  for (size_t i = 0; i < values.size(); i++) {
    if (!(std::abs(values[i] * total / std::exp(i % 3) - 1) < 1e-4)) return false;
  }
  return true;
}

int main() {
  if (driver) {
    CUcontext context;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA(cuCtxSetCurrent, context);
  }
  for (const _TritonKernelInfo& info : kernel_infos) {
    const void* image = dlsym(RTLD_DEFAULT, info.name_start);
    if (!image) {
      std::fprintf(stderr, "%s is not exported\n", info.name_start);
      return 1;
    }
    const char* state = "found";
    if (driver) {
      CUmodule module;
      CUfunction function;
      CUDA(cuModuleLoadData, &module, image);
      CUDA(cuModuleGetFunction, &function, module, info.func_name);
      state = "loaded";
      if (std::string(info.group_name) == "softmax_fp32") {
        if (!softmax_is_right(info, function)) return 1;
        state = "ran right";
      }
    }
    std::printf("%s: %s\n", info.name, state);
  }
}
