// {{ generated }}
//
// The XLA FFI handler. One serves every operator of a library: the attribute `kernel` names it, and
// `given` says how each parameter arrives.
#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln-ops.h"
#include "xla/ffi/api/ffi.h"

{% include "device.h" %}

namespace {

namespace ffi = xla::ffi;

struct Given {
  int64_t how, type, bits;
};

enum { kAbsent, kOperand, kConstant };

int type_of(ffi::DataType dtype) {
  using T = ffi::DataType;
  static constexpr T types[] = {T::PRED,   T::S8,  T::S16,  T::S32, T::S64,
                                T::U8,     T::U16, T::U32,  T::U64, T::F8E4M3FN,
                                T::F8E5M2, T::F16, T::BF16, T::F32, T::F64};
  return static_cast<int>(std::find(std::begin(types), std::end(types), dtype) - types);
}

template <typename T>
T load(const void* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

void give_scalar(kiln_arg* arg, int type, const void* data) {
  switch (type) {
    case KILN_I32: return kiln_give_integer(arg, KILN_I64, load<int32_t>(data));
    case KILN_U32: return kiln_give_integer(arg, KILN_I64, load<uint32_t>(data));
    case KILN_FP32: return kiln_give_real(arg, load<float>(data));
    case KILN_FP64: return kiln_give_real(arg, load<double>(data));
    default: return kiln_give_integer(arg, type, load<int64_t>(data));
  }
}

void give_constant(kiln_call* call, int index, const Given& given) {
  const int type = static_cast<int>(std::clamp<int64_t>(given.type, 0, KILN_OTHER_TYPE));
  if (call->op->params[index].kind == KILN_TYPE) {
    kiln_give_integer(&call->args[index], type, 0);
  } else if (kiln_is_given_scalar(call->op->params[index].kind)) {
    give_scalar(&call->args[index], type, &given.bits);
  }
}

class Call : public kiln_call {
 public:
  Call(const kiln_op* called, int backend, void* on_stream, ffi::ScratchAllocator* allocator)
      : allocator_(allocator) {
    kiln_op_start(this, called);
    device.backend = backend;
    stream = on_stream;
    allocate = take_output;
    if (allocator) scratch = allocate_scratch;
  }

  bool run(const Given* given, ffi::RemainingArgs operands, ffi::RemainingRets results) {
    size_t next_operand = 0, next_result = 0;
    for (int i = 0; i < op->param_count; i++) {
      const kiln_kind kind = op->params[i].kind;
      if (given[i].how == kConstant) give_constant(this, i, given[i]);
      if (given[i].how == kOperand) {
        auto operand = operands.get<ffi::AnyBuffer>(next_operand++);
        if (!operand.has_value()) return mismatch();
        if (!give(i, *operand)) return false;
      }
      if (kind == KILN_OUTPUT || (kind == KILN_IN_PLACE && args[i].known)) {
        auto result = results.get<ffi::AnyBuffer>(next_result++);
        if (!result.has_value()) return mismatch();
        if (kind == KILN_OUTPUT) outputs_.push_back(**result);
        if (kind == KILN_IN_PLACE && (*result)->untyped_data() != args[i].data) return mismatch();
      }
    }
    return kiln_op_bind(this) && kiln_op_run(this);
  }

 private:
  bool mismatch() {
    return kiln_op_fail(this, KILN_BAD_VALUE, "the call was traced for another build of it");
  }

  bool give(int index, const ffi::AnyBuffer& buffer) {
    const kiln_param& param = op->params[index];
    const bool scalar = kiln_is_given_scalar(param.kind);
    void* data = buffer.untyped_data();
    if ((scalar || param.host) && device.backend != KILN_BACKEND_CPU) {
      void* host = on_host_.emplace_back(buffer.size_bytes() + 1).data();
      if (const int code = kiln_read(device.backend, stream, host, data, buffer.size_bytes())) {
        return kiln_op_fail(this, KILN_FAILED, "cannot read `%s`: driver error %d", param.name,
                            code);
      }
      data = host;
    }
    const int type = type_of(buffer.element_type());
    if (scalar) give_scalar(&args[index], type, data);
    const auto shape = buffer.dimensions();
    return scalar || kiln_op_give_stored(this, index, type, data, shape.size(), shape.begin());
  }

  static bool take_output(kiln_call* base, int index) {
    Call* call = static_cast<Call*>(base);
    const ffi::AnyBuffer& buffer = call->outputs_[call->taken_++];
    kiln_arg& array = call->args[index];
    int64_t stored[KILN_MAX_RANK];
    if (!kiln_op_stored_shape(call, index, stored)) return false;
    array.data = buffer.untyped_data();
    const auto shape = buffer.dimensions();
    return (type_of(buffer.element_type()) == array.type &&
            std::equal(shape.begin(), shape.end(), stored, stored + array.rank)) ||
           call->mismatch();
  }

  static bool allocate_scratch(kiln_call* base, size_t size, void** data) {
    // XLA refuses to promise more than 16 bytes of alignment.
    constexpr size_t kAlignment = 256;
    size_t space = size + kAlignment;
    *data = static_cast<Call*>(base)->allocator_->Allocate(space).value_or(nullptr);
    return (*data && std::align(kAlignment, size, *data, space)) ||
           kiln_op_fail(base, KILN_NO_MEMORY, "out of memory for scratch");
  }

  ffi::ScratchAllocator* allocator_;
  std::vector<ffi::AnyBuffer> outputs_;
  size_t taken_ = 0;
  std::vector<std::vector<char>> on_host_;
};

ffi::Error execute(int backend, void* stream, ffi::ScratchAllocator* allocator,
                   std::string_view kernel, ffi::Span<const int64_t> given,
                   ffi::RemainingArgs operands, ffi::RemainingRets results) {
  const kiln_op* op = kiln_op_find(std::string(kernel).c_str());
  if (!op || given.size() * sizeof(int64_t) != op->param_count * sizeof(Given)) {
    return ffi::Error::InvalidArgument(std::string(kernel) + " was traced for another build of " +
                                       kiln_library_name);
  }
  Call call(op, backend, stream, allocator);
  if (call.run(reinterpret_cast<const Given*>(given.begin()), operands, results)) return {};
  using Code = ffi::ErrorCode;
  constexpr Code codes[] = {Code::kInvalidArgument, Code::kInvalidArgument,
                            Code::kResourceExhausted, Code::kInternal};
  return {codes[call.failure], call.message};
}

template <typename Binding, typename Function>
const ffi::Ffi* make_handler(Binding context, Function function) {
  return std::move(context)
      .template Attr<std::string_view>("kernel")
      .template Attr<ffi::Span<const int64_t>>("given")
      .RemainingArgs()
      .RemainingRets()
      .To(function)
      .release();
}

XLA_FFI_Error* on_cpu(XLA_FFI_CallFrame* frame) {
  const auto run = [](auto... rest) {
    return execute(KILN_BACKEND_CPU, nullptr, nullptr, rest...);
  };
  static const ffi::Ffi* handler = make_handler(ffi::Ffi::Bind(), run);
  return handler->Call(frame);
}

template <int Backend>
XLA_FFI_Error* on_gpu(XLA_FFI_CallFrame* frame) {
  const auto run = [](void* stream, ffi::ScratchAllocator allocator, auto... rest) {
    return execute(Backend, stream, &allocator, rest...);
  };
  static const ffi::Ffi* handler = make_handler(
      ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>().Ctx<ffi::ScratchAllocator>(), run);
  return handler->Call(frame);
}

// One parameter, to and from the Python side while it traces.
struct Traced {
  Given given;
  int64_t rank, shape[KILN_MAX_RANK];
};

bool trace(kiln_call* call, Traced* rows) {
  call->tracing = true;
  for (int i = 0; i < call->op->param_count; i++) {
    const Traced& row = rows[i];
    if (row.given.how == kConstant) give_constant(call, i, row.given);
    if (row.given.how != kOperand || !kiln_is_given_array(call->op->params[i].kind)) continue;
    if (!kiln_op_give(call, i, row.given.type, nullptr, row.rank, row.shape, nullptr)) return false;
  }
  if (!kiln_op_bind(call)) return false;
  for (int i = 0; i < call->op->param_count; i++) {
    const kiln_param& param = call->op->params[i];
    const kiln_arg& array = call->args[i];
    if (param.kind != KILN_OUTPUT) continue;
    if (std::count(array.shape, array.shape + array.rank, KILN_UNKNOWN)) {
      return kiln_op_fail(call, KILN_BAD_TYPE,
                          "the shape %s of `%s` depends on a traced value; make that static",
                          param.shape, param.name);
    }
    rows[i].given.type = array.type;
    rows[i].rank = array.rank;
    std::copy_n(array.shape, array.rank, rows[i].shape);
  }
  return true;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

XLA_FFI_Error* kiln_jax_cpu(XLA_FFI_CallFrame* frame) {
  return on_cpu(frame);
}
XLA_FFI_Error* kiln_jax_cuda(XLA_FFI_CallFrame* frame) {
  return on_gpu<KILN_BACKEND_CUDA>(frame);
}
XLA_FFI_Error* kiln_jax_rocm(XLA_FFI_CallFrame* frame) {
  return on_gpu<KILN_BACKEND_HIP>(frame);
}

// Checks a call and fills in its outputs' rows. Returns null, or why it is wrong.
const char* kiln_jax_trace(const char* kernel, void* rows, bool* bad_type) {
  static thread_local std::string failure;
  kiln_call call;
  kiln_op_start(&call, kiln_op_find(kernel));
  if (trace(&call, static_cast<Traced*>(rows))) return nullptr;
  *bad_type = call.failure == KILN_BAD_TYPE;
  return (failure = call.message).c_str();
}

}  // extern "C"
#pragma GCC visibility pop
