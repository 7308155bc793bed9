// {{ generated }}
//
// Registers the operators of {{ name }} with PyTorch's dispatcher.
#include <dlfcn.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include "kiln-ops.h"

{% include "abi.h" %}

namespace {

constexpr int kOpCount = {{ operators | length }};

int type_of(int32_t dtype) {
  int type = KILN_OTHER_TYPE;
  while (type-- && abi.dtypes[type] != dtype) {
  }
  return type < 0 ? KILN_OTHER_TYPE : type;
}

kiln_device device_of(Tensor tensor) {
  int32_t type = -1, index = 0;
  abi.aoti_torch_get_device_type(tensor, &type);
  if (type != abi.gpu) return {type == abi.cpu ? KILN_BACKEND_CPU : 0, 0};
  abi.aoti_torch_get_device_index(tensor, &index);
  return {abi.gpu_backend, index};
}

void release(Tensor tensor) {
  if (tensor) abi.aoti_torch_delete_tensor_object(tensor);
}

// Owns every tensor of one call. The allocator reuses memory in stream order, so copies and
// scratch can be freed as soon as the kernel is queued.
class Call : kiln_call {
 public:
  // The stack hands over its tensors, so all are taken before anything can fail.
  Call(const kiln_op* called, const uint64_t* stack) {
    kiln_op_start(this, called);
    allocate = allocate_output;
    copy = copy_input;
    scratch = allocate_scratch;
    if (is_placeless()) placer_ = reinterpret_cast<Tensor>(*stack++);
    for (int i = 0; i < op->param_count; i++) {
      tensors_[i] = nullptr;
      if (op->params[i].kind < KILN_OUTPUT) take(i, *stack++);
    }
  }

  ~Call() {
    for (int i = 0; i < op->param_count; i++) release(tensors_[i]);
    release(placer_);
    release(scratch_);
    if (guard_) abi.aoti_torch_delete_cuda_guard(guard_);
  }

  void run(uint64_t* stack) {
    if (placer_) device = device_of(placer_);
    bool done = true;
    for (int i = 0; done && i < op->param_count; i++) done = !tensors_[i] || give(i);
    if (!(done && kiln_op_bind(this) && enter_device() && kiln_op_run(this))) {
      throw std::runtime_error(message);
    }
    for (int i = 0; i < op->param_count; i++) {
      if (op->params[i].kind != KILN_OUTPUT) continue;
      *stack++ = reinterpret_cast<uint64_t>(std::exchange(tensors_[i], nullptr));
    }
  }

 private:
  bool is_placeless() const {
    for (const kiln_param* param = op->params; param < op->params + op->param_count; param++) {
      if (kiln_is_given_array(param->kind) && !param->optional && !param->host) return false;
    }
    return true;
  }

  void take(int index, uint64_t value) {
    kiln_arg* arg = &args[index];
    double real;
    switch (op->params[index].kind) {
      case KILN_INTEGER: return kiln_give_integer(arg, KILN_I64, static_cast<int64_t>(value));
      case KILN_FLAG: return kiln_give_integer(arg, KILN_I64, value & 1);
      case KILN_TYPE: return kiln_give_integer(arg, type_of(static_cast<int32_t>(value)), 0);
      case KILN_REAL: std::memcpy(&real, &value, sizeof real); return kiln_give_real(arg, real);
      default: break;
    }
    if (op->params[index].optional && value) {
      const uint64_t* box = reinterpret_cast<uint64_t*>(value);
      value = *box;
      delete box;
    }
    tensors_[index] = reinterpret_cast<Tensor>(value);
  }

  bool give(int index) {
    const Tensor tensor = tensors_[index];
    bool defined = false;
    abi.aoti_torch_is_defined(tensor, &defined);
    if (!defined) return true;
    int64_t rank, *shape, *strides;
    int32_t dtype;
    void* data;
    const bool failed =
        abi.aoti_torch_get_dim(tensor, &rank) || abi.aoti_torch_get_sizes(tensor, &shape) ||
        abi.aoti_torch_get_strides(tensor, &strides) || abi.aoti_torch_get_dtype(tensor, &dtype) ||
        (op->params[index].kind == KILN_INPUT
             ? abi.torch_get_const_data_ptr(tensor, const_cast<const void**>(&data))
             : abi.torch_get_mutable_data_ptr(tensor, &data));
    if (failed) {
      return kiln_op_fail(this, KILN_BAD_TYPE, "`%s` must be dense", op->params[index].name);
    }
    args[index].device = device_of(tensor);
    return kiln_op_give(this, index, type_of(dtype), data, rank, shape, strides);
  }

  bool enter_device() {
    if (device.backend == KILN_BACKEND_CPU) return !abi.torch_get_num_threads(&threads);
    const bool entered = device.backend &&
                         !abi.aoti_torch_create_cuda_guard(device.index, &guard_) &&
                         !abi.aoti_torch_get_current_cuda_stream(device.index, &stream);
    return entered || kiln_op_fail(this, KILN_FAILED, "cannot use the device");
  }

  bool make(const kiln_arg& like, const int64_t* strides, const char* name, Tensor* tensor,
            void** data) {
    const bool on_cpu = like.device.backend == KILN_BACKEND_CPU;
    const bool failed =
        abi.aoti_torch_empty_strided(like.rank, like.shape, strides, abi.dtypes[like.type],
                                     on_cpu ? abi.cpu : abi.gpu, like.device.index, tensor) ||
        abi.torch_get_mutable_data_ptr(*tensor, data);
    return !failed || kiln_op_fail(this, KILN_NO_MEMORY, "out of memory for `%s`", name);
  }

  static bool allocate_output(kiln_call* base, int index) {
    Call* call = static_cast<Call*>(base);
    kiln_arg& array = call->args[index];
    const char* name = call->op->params[index].name;
    return call->make(array, array.strides, name, &call->tensors_[index], &array.data);
  }

  static bool copy_input(kiln_call* base, int index, const int64_t* strides) {
    Call* call = static_cast<Call*>(base);
    kiln_arg& array = call->args[index];
    const char* name = call->op->params[index].name;
    const Tensor original = std::exchange(call->tensors_[index], nullptr);
    const bool copied = call->make(array, strides, name, &call->tensors_[index], &array.data) &&
                        (!abi.aoti_torch_copy_(call->tensors_[index], original, 0) ||
                         kiln_op_fail(call, KILN_FAILED, "cannot copy `%s`", name));
    release(original);
    return copied;
  }

  static bool allocate_scratch(kiln_call* base, size_t size, void** data) {
    Call* call = static_cast<Call*>(base);
    kiln_arg bytes = {};
    bytes.type = KILN_U8;
    bytes.device = call->device;
    bytes.rank = bytes.strides[0] = 1;
    bytes.shape[0] = static_cast<int64_t>(size);
    release(std::exchange(call->scratch_, nullptr));
    return call->make(bytes, bytes.strides, "scratch", &call->scratch_, data);
  }

  Tensor placer_ = nullptr, scratch_ = nullptr;
  Guard guard_ = nullptr;
  Tensor tensors_[KILN_MAX_PARAMS];
};

template <int Number>
void boxed(uint64_t* stack, uint64_t, uint64_t) {
  Call(&kiln_ops[Number], stack).run(stack);
}

// The registrations last as long as the process.
template <int... Numbers>
bool register_in(const std::string& space, std::integer_sequence<int, Numbers...>) {
  const Boxed kernels[] = {boxed<Numbers>...};
  Library schemas, cpu, gpu;
  bool failed = abi.aoti_torch_library_init_fragment(space.c_str(), "{{ name }}", 0, &schemas) ||
                abi.aoti_torch_library_init_impl(space.c_str(), "CPU", "{{ name }}", 0, &cpu) ||
                abi.aoti_torch_library_init_impl(space.c_str(), "CUDA", "{{ name }}", 0, &gpu);
  for (int i = 0; i < kOpCount && !failed; i++) {
    const char* name = kiln_ops[i].alias;
    failed =
        abi.aoti_torch_library_def(schemas, (std::string(name) + kiln_ops[i].signature).c_str()) ||
        abi.torch_library_impl(cpu, name, kernels[i], kAbiVersion) ||
        abi.torch_library_impl(gpu, name, kernels[i], kAbiVersion);
  }
  return !failed;
}

const char* register_all() {
  if (!bind_abi()) return "the operators of {{ name }} need PyTorch 2.10 or later";
  constexpr auto numbers = std::make_integer_sequence<int, kOpCount>();
  if (register_in("{{ name }}", numbers) && register_in("{{ name }}_forward", numbers))
    return nullptr;
  return "torch.ops.{{ name }} already has one of these operators; build with another --name";
}

}  // namespace

// Returns null, or why it failed. A C++ program calls it too, once libtorch is loaded.
extern "C" __attribute__((visibility("default"))) const char* kiln_torch_register() {
  static const char* const failure = register_all();
  return failure;
}
