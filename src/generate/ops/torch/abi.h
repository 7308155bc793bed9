// The part of PyTorch's stable C ABI that the operators use. It is declared here and bound at
// import, so that building needs no PyTorch and the result serves every release from 2.10 on.
struct AtenTensorOpaque;
struct CUDAGuardOpaque;
class TorchLibraryOpaque;

namespace {

using Tensor = AtenTensorOpaque*;
using Guard = CUDAGuardOpaque*;
using Library = TorchLibraryOpaque*;
using Boxed = void (*)(uint64_t* stack, uint64_t inputs, uint64_t outputs);

constexpr uint64_t kAbiVersion = (2ull << 56) | (10ull << 48);

// Each returns 0 on success.
#define KILN_TORCH_FUNCTIONS(F)                                                               \
  F(aoti_torch_library_init_fragment, const char*, const char*, uint32_t, Library*)           \
  F(aoti_torch_library_init_impl, const char*, const char*, const char*, uint32_t, Library*)  \
  F(aoti_torch_library_def, Library, const char*)                                             \
  F(torch_library_impl, Library, const char*, Boxed, uint64_t)                                \
  F(aoti_torch_is_defined, Tensor, bool*)                                                     \
  F(aoti_torch_get_dim, Tensor, int64_t*)                                                     \
  F(aoti_torch_get_sizes, Tensor, int64_t**)                                                  \
  F(aoti_torch_get_strides, Tensor, int64_t**)                                                \
  F(aoti_torch_get_dtype, Tensor, int32_t*)                                                   \
  F(aoti_torch_get_device_type, Tensor, int32_t*)                                             \
  F(aoti_torch_get_device_index, Tensor, int32_t*)                                            \
  F(torch_get_const_data_ptr, Tensor, const void**)                                           \
  F(torch_get_mutable_data_ptr, Tensor, void**)                                               \
  F(aoti_torch_empty_strided, int64_t, const int64_t*, const int64_t*, int32_t, int32_t,      \
    int32_t, Tensor*)                                                                         \
  F(aoti_torch_copy_, Tensor, Tensor, int32_t)                                                \
  F(aoti_torch_delete_tensor_object, Tensor)                                                  \
  F(torch_get_num_threads, uint32_t*)

// Only GPU builds have these.
#define KILN_TORCH_GPU_FUNCTIONS(F)                \
  F(aoti_torch_create_cuda_guard, int32_t, Guard*) \
  F(aoti_torch_delete_cuda_guard, Guard)           \
  F(aoti_torch_get_current_cuda_stream, int32_t, void**)

struct {
#define KILN_DECLARE(name, ...) int32_t (*name)(__VA_ARGS__);
  KILN_TORCH_FUNCTIONS(KILN_DECLARE)
  KILN_TORCH_GPU_FUNCTIONS(KILN_DECLARE)
  int32_t dtypes[KILN_OTHER_TYPE], cpu, gpu;
  int32_t gpu_backend;  // PyTorch calls AMD's GPUs `cuda` too
} abi;

void* loaded(const char* library) {
  return dlopen(library, RTLD_NOW | RTLD_NOLOAD);
}

template <typename Function>
bool find(void* library, const std::string& name, Function* function) {
  *function = reinterpret_cast<Function>(dlsym(library, name.c_str()));
  return *function != nullptr;
}

bool find_constant(void* library, const std::string& name, int32_t* value) {
  int32_t (*get)();
  if (find(library, "aoti_torch_" + name, &get)) *value = get();
  return get != nullptr;
}

bool bind_abi() {
  void* const torch = loaded("libtorch_cpu.so");
  bool found = find_constant(torch, "device_type_cpu", &abi.cpu) &&
               find_constant(torch, "device_type_cuda", &abi.gpu);
#define KILN_BIND(name, ...) found &= find(torch, #name, &abi.name);
  KILN_TORCH_FUNCTIONS(KILN_BIND)
  for (int type = 0; type < KILN_OTHER_TYPE; type++) {
    found &= find_constant(torch, std::string("dtype_") + kiln_types[type].name, &abi.dtypes[type]);
  }
  void* const hip = loaded("libtorch_hip.so");
  void* const gpu = hip ? hip : loaded("libtorch_cuda.so");
  abi.gpu_backend = hip ? KILN_BACKEND_HIP : KILN_BACKEND_CUDA;
#define KILN_BIND_GPU(name, ...) \
  if (!find(gpu, #name, &abi.name)) abi.gpu_backend = 0;
  KILN_TORCH_GPU_FUNCTIONS(KILN_BIND_GPU)
  return found;
}

}  // namespace
