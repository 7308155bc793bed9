// {{ generated }}
//
// Registers a library's operators with TensorFlow. For an argument `x`, an op has the input `in_x`,
// the output `out_x` and the attribute `type_x`. An optional array is a list of at most one.
// An integer is an int64, whose bits are those of a uint64 if the attribute `unsigned_x` is set.
#include <algorithm>
#include <string>
#include <vector>

#include "kiln-ops.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/port.h"
#include "xla/stream_executor/stream.h"

namespace {

namespace tf = tensorflow;
using tf::shape_inference::InferenceContext;

constexpr tf::DataType kTypes[] = {
    tf::DT_BOOL,        tf::DT_INT8,   tf::DT_INT16,    tf::DT_INT32,  tf::DT_INT64,
    tf::DT_UINT8,       tf::DT_UINT16, tf::DT_UINT32,   tf::DT_UINT64, tf::DT_FLOAT8_E4M3FN,
    tf::DT_FLOAT8_E5M2, tf::DT_HALF,   tf::DT_BFLOAT16, tf::DT_FLOAT,  tf::DT_DOUBLE};

int type_of(tf::DataType dtype) {
  return static_cast<int>(std::find(std::begin(kTypes), std::end(kTypes), dtype) - kTypes);
}

std::string name_of(const char* prefix, const kiln_param& param) {
  return std::string(prefix) + "_" + param.alias;
}

absl::Status status_of(const kiln_call& call) {
  using Code = absl::StatusCode;
  constexpr Code codes[] = {Code::kInvalidArgument, Code::kInvalidArgument,
                            Code::kResourceExhausted, Code::kInternal};
  return {codes[call.failure], call.message};
}

// Where a parameter is among one node's inputs and outputs.
struct Slot {
  int input = KILN_UNKNOWN, output = KILN_UNKNOWN;
  int type = KILN_OTHER_TYPE;
};

template <typename Context>
absl::Status find_slots(const kiln_op* op, Context* context, std::vector<Slot>* slots) {
  int inputs = 0, outputs = 0;
  for (const kiln_param* param = op->params; param < op->params + op->param_count; param++) {
    Slot& slot = slots->emplace_back();
    std::vector<tf::DataType> types(1, tf::DT_INVALID);
    if (param->optional) {
      TF_RETURN_IF_ERROR(context->GetAttr(name_of("type", *param), &(types = {})));
      if (types.empty()) continue;
      if (types.size() > 1) return absl::InvalidArgumentError(name_of("in", *param) + " takes one");
    } else if (kiln_is_given_array(param->kind) || param->kind == KILN_TYPE) {
      TF_RETURN_IF_ERROR(context->GetAttr(name_of("type", *param), &types[0]));
    }
    if (param->kind == KILN_INTEGER) {
      bool is_unsigned;
      TF_RETURN_IF_ERROR(context->GetAttr(name_of("unsigned", *param), &is_unsigned));
      types[0] = is_unsigned ? tf::DT_UINT64 : tf::DT_INT64;
    }
    slot.type = type_of(types[0]);
    if (kiln_is_given_array(param->kind) || kiln_is_given_scalar(param->kind))
      slot.input = inputs++;
    if (param->kind == KILN_IN_PLACE || param->kind == KILN_OUTPUT) slot.output = outputs++;
  }
  return absl::OkStatus();
}

bool give_scalar(kiln_call* call, int index, const Slot& slot, const tf::Tensor& tensor) {
  const kiln_param& param = call->op->params[index];
  kiln_arg* arg = &call->args[index];
  if (tensor.dims()) return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` must be a scalar", param.name);
  if (param.kind == KILN_REAL) kiln_give_real(arg, tensor.scalar<double>()());
  if (param.kind == KILN_FLAG) kiln_give_integer(arg, KILN_I64, tensor.scalar<bool>()());
  if (param.kind == KILN_INTEGER) kiln_give_integer(arg, slot.type, tensor.scalar<int64_t>()());
  return true;
}

bool give_traced(kiln_call* call, int index, const Slot& slot, InferenceContext* context) {
  const kiln_kind kind = call->op->params[index].kind;
  if (kind == KILN_TYPE) kiln_give_integer(&call->args[index], slot.type, 0);
  if (slot.input == KILN_UNKNOWN) return true;
  if (kiln_is_given_scalar(kind)) {
    const tf::Tensor* constant = context->input_tensor(slot.input);
    return !constant || give_scalar(call, index, slot, *constant);
  }
  const auto shape = context->input(slot.input);
  std::vector<int64_t> sizes;
  for (int axis = 0; axis < context->Rank(shape); axis++) {
    sizes.push_back(context->Value(context->Dim(shape, axis)));
  }
  return kiln_op_give_stored(call, index, slot.type, nullptr, context->Rank(shape), sizes.data());
}

absl::Status infer_shapes(const kiln_op* op, InferenceContext* context) {
  std::vector<Slot> slots;
  TF_RETURN_IF_ERROR(find_slots(op, context, &slots));
  kiln_call call;
  kiln_op_start(&call, op);
  call.tracing = true;
  for (int i = 0; i < op->param_count; i++) {
    if (!give_traced(&call, i, slots[i], context)) return status_of(call);
  }
  if (!kiln_op_bind(&call)) return status_of(call);
  for (int i = 0; i < op->param_count; i++) {
    if (slots[i].output == KILN_UNKNOWN) continue;
    if (op->params[i].kind == KILN_IN_PLACE) {
      context->set_output(slots[i].output, context->input(slots[i].input));
      continue;
    }
    int64_t stored[KILN_MAX_RANK];
    kiln_op_stored_shape(&call, i, stored);
    std::vector<tf::shape_inference::DimensionHandle> sizes;
    for (int axis = 0; axis < op->params[i].rank; axis++)
      sizes.push_back(context->MakeDim(stored[axis]));
    context->set_output(slots[i].output, context->MakeShape(sizes));
  }
  return absl::OkStatus();
}

class Call : public kiln_call {
 public:
  Call(const kiln_op* called, int backend, const std::vector<Slot>& slots,
       tf::OpKernelContext* context)
      : slots_(slots), context_(context) {
    kiln_op_start(this, called);
    allocate = allocate_output;
    scratch = allocate_scratch;
    device.backend = backend;
    if (backend == KILN_BACKEND_CPU) {
      threads = context->device()->tensorflow_cpu_worker_threads()->num_threads;
    } else {
      stream = context->op_device_context()->stream()->platform_specific_handle().stream;
    }
  }

  bool run() {
    for (int i = 0; i < op->param_count; i++) {
      if (!give(i)) return false;
    }
    return kiln_op_bind(this) && kiln_op_run(this);
  }

 private:
  bool check(const absl::Status& status) {
    const kiln_failure kind = absl::IsResourceExhausted(status) ? KILN_NO_MEMORY : KILN_FAILED;
    return status.ok() || kiln_op_fail(this, kind, "%s", std::string(status.message()).c_str());
  }

  bool give(int index) {
    const Slot& slot = slots_[index];
    const kiln_kind kind = op->params[index].kind;
    if (kind == KILN_TYPE) kiln_give_integer(&args[index], slot.type, 0);
    if (slot.input == KILN_UNKNOWN) return true;
    const tf::Tensor& input = context_->input(slot.input);
    if (kiln_is_given_scalar(kind)) return give_scalar(this, index, slot, input);
    void* data = input.data();
    // Of a type that no function takes there is no need for a copy: the call is about to fail.
    const bool written = kind == KILN_IN_PLACE && slot.type != KILN_OTHER_TYPE;
    if (written && !make_writable(slot, input, &data)) return false;
    return kiln_op_give_stored(this, index, slot.type, data, input.dims(),
                               input.shape().dim_sizes().data());
  }

  // Tensors are values, so the kernel gets the input's own memory only if nothing else has it.
  bool make_writable(const Slot& slot, const tf::Tensor& input, void** data) {
    tf::Tensor* output;
    int forwarded;
    if (!check(context_->forward_input_or_allocate_output({slot.input}, slot.output, input.shape(),
                                                          &output, &forwarded))) {
      return false;
    }
    *data = output->data();
    absl::Status copied;
    if (forwarded < 0 && input.NumElements()) {
      // Both kinds of device call back before they return; a GPU has then queued the copy.
      context_->device()->CopyTensorInSameDevice(
          &input, output, context_->op_device_context(),
          [&](const absl::Status& status) { copied = status; });
    }
    return check(copied);
  }

  static bool allocate_output(kiln_call* base, int index) {
    Call* call = static_cast<Call*>(base);
    int64_t stored[KILN_MAX_RANK];
    tf::TensorShape shape;
    tf::Tensor* output;
    const bool made =
        kiln_op_stored_shape(call, index, stored) &&
        call->check(tf::TensorShapeUtils::MakeShape(stored, call->args[index].rank, &shape)) &&
        call->check(call->context_->allocate_output(call->slots_[index].output, shape, &output));
    if (made) call->args[index].data = output->data();
    return made;
  }

  static bool allocate_scratch(kiln_call* base, size_t size, void** data) {
    Call* call = static_cast<Call*>(base);
    const tf::TensorShape shape({static_cast<int64_t>(size)});
    if (!call->check(call->context_->allocate_temp(tf::DT_UINT8, shape, &call->scratch_)))
      return false;
    *data = call->scratch_.data();
    return true;
  }

  const std::vector<Slot>& slots_;
  tf::OpKernelContext* context_;
  tf::Tensor scratch_;
};

int gpu_backend() {
  return tf::IsBuiltWithROCm() ? KILN_BACKEND_HIP : KILN_BACKEND_CUDA;
}

class Kernel : public tf::OpKernel {
 public:
  explicit Kernel(tf::OpKernelConstruction* context)
      : OpKernel(context),
        op_(kiln_ops),
        backend_(context->device_type() == tf::DeviceType(tf::DEVICE_CPU) ? KILN_BACKEND_CPU
                                                                          : gpu_backend()) {
    while (type_string() != op_->signature) op_++;
    OP_REQUIRES_OK(context, find_slots(op_, context, &slots_));
  }

  void Compute(tf::OpKernelContext* context) override {
    Call call(op_, backend_, slots_, context);
    if (!call.run()) context->SetStatus(status_of(call));
  }

 private:
  const kiln_op* op_;
  int backend_;
  std::vector<Slot> slots_;
};

// The type attributes allow anything, so that a wrong type gets a message that names the argument.
void register_op(const kiln_op* op) {
  tf::OpDefBuilder builder(op->signature);
  for (int i = 0; i < op->param_count; i++) {
    const kiln_param& param = op->params[i];
    const std::string in = name_of("in", param) + ": ", out = name_of("out", param) + ": ";
    const std::string type = name_of("type", param);
    if (kiln_is_given_array(param.kind) || param.kind == KILN_TYPE) {
      builder.Attr(type + (param.optional ? ": list(type) >= 0" : ": type"));
    }
    if (kiln_is_given_array(param.kind)) builder.Input(in + type);
    if (param.kind == KILN_INTEGER) {
      builder.Input(in + "int64").Attr(name_of("unsigned", param) + ": bool = false");
    }
    if (param.kind == KILN_REAL) builder.Input(in + "double");
    if (param.kind == KILN_FLAG) builder.Input(in + "bool");
    if (param.kind == KILN_IN_PLACE) builder.Output(out + type);
    if (param.kind == KILN_OUTPUT) {
      builder.Output(out + (param.type_from == KILN_UNKNOWN
                                ? tf::DataTypeString(kTypes[op->functions->types[i]])
                                : name_of("type", op->params[param.type_from])));
    }
  }
  if (op->has_hidden_effects) builder.SetIsStateful();
  builder.SetShapeFn([op](InferenceContext* context) { return infer_shapes(op, context); });
  tf::OpRegistry::Global()->Register(
      [builder](tf::OpRegistrationData* data) { return builder.Finalize(data); });
}

void register_kernel(const kiln_op* op, const char* device) {
  tf::KernelDefBuilder builder(op->signature);
  builder.Device(device);
  for (const kiln_param* param = op->params; param < op->params + op->param_count; param++) {
    if (param->host || kiln_is_given_scalar(param->kind))
      builder.HostMemory(name_of("in", *param).c_str());
  }
  const auto create = [](tf::OpKernelConstruction* context) -> tf::OpKernel* {
    return new Kernel(context);
  };
  tf::kernel_factory::OpKernelRegistrar(builder.Build(), op->signature, create);
}

[[maybe_unused]] const bool registered = [] {
  for (const kiln_op* op = kiln_ops; op < kiln_ops + kiln_op_count; op++) {
    register_op(op);
    if (op->backends & 1u << KILN_BACKEND_CPU) register_kernel(op, tf::DEVICE_CPU);
    if (op->backends & 1u << gpu_backend()) register_kernel(op, tf::DEVICE_GPU);
  }
  return true;
}();

}  // namespace
