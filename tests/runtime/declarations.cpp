// Compares the runtime's own declarations of a driver with the vendor's. Prints those that differ.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <type_traits>

#ifdef WITH_CUDA
#include <cuda.h>
#else
#include <hip/hip_runtime_api.h>
#endif

#define _Alignas alignas
#include DECLARED

// Whether a call passes the two types alike. Our `void*` and structs may stand for any pointee.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Pointee = std::remove_pointer_t<Ours>;
    if constexpr (std::is_void_v<Pointee> || std::is_class_v<Pointee>) {
      return true;
    } else {
      return alike<Pointee, std::remove_pointer_t<Theirs>>();
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_scalar_v<Theirs> && !std::is_floating_point_v<Theirs>;
  }
}

template <class Ours>
struct Declared;

template <class Result, class... Parameters>
struct Declared<Result(Parameters...)> {
  template <class TheirResult, class... Theirs,
            class = std::enable_if_t<sizeof...(Theirs) == sizeof...(Parameters)>>
  static std::bool_constant<alike<Result, TheirResult>() && (alike<Parameters, Theirs>() && ...)>
      matches(TheirResult (*)(Theirs...));
};

// The symbol's name is spelled as given, so no macro of the vendor's may redirect it.
#define SPELLING(name) #name
#define FUNCTION(used, result, name, parameters)                                      \
  static_assert(decltype(Declared<result parameters>::matches(&name))::value, #name); \
  static_assert(sizeof #name == sizeof SPELLING_OF(name) || MAY_BE_RENAMED, #name);
#define SPELLING_OF(name) SPELLING(name)
#define FIELD(type, ours, theirs) \
  static_assert(offsetof(kiln_##type, ours) == offsetof(type, theirs))

#ifdef WITH_CUDA
constexpr bool MAY_BE_RENAMED = false;
KILN_CUDA_API(FUNCTION)
KILN_CUDA_GREEN_CONTEXT_API(FUNCTION)
static_assert(sizeof(kiln_CUdevResource) == sizeof(CUdevResource));
FIELD(CUdevResource, smCount, sm.smCount);
static_assert(sizeof(kiln_CUlaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(sizeof(kiln_CUlaunchConfig) == sizeof(CUlaunchConfig));
static_assert(sizeof(CUtensorMap) == 128 && alignof(CUtensorMap) <= 128);
FIELD(CUlaunchAttribute, value, value);
FIELD(CUlaunchConfig, block, blockDimX);
FIELD(CUlaunchConfig, sharedMemBytes, sharedMemBytes);
FIELD(CUlaunchConfig, hStream, hStream);
FIELD(CUlaunchConfig, attrs, attrs);
FIELD(CUlaunchConfig, numAttrs, numAttrs);
#else
// ROCm 6 points hipGetDeviceProperties at a new layout, and the runtime reads either.
constexpr bool MAY_BE_RENAMED = true;
// C++ overloads this one.
#define hipMallocAsync *static_cast<hipError_t (*)(void**, size_t, hipStream_t)>(hipMallocAsync)
KILN_HIP_API(FUNCTION)
static_assert(sizeof(kiln_hipDeviceProp_t) >= sizeof(hipDeviceProp_t));
static_assert(offsetof(hipDeviceProp_t, gcnArchName) % 4 == 0);
FIELD(hipDeviceProp_t, name, name);
#endif

int main() {
#define CONSTANT(name) \
  if ((intptr_t)name != KILN_##name) std::puts(#name);
#include "constants.inc"
}
