// Compares a kernel's parameter types with the manifest's. It includes nothing, since NVRTC has no
// standard library. signature.rs knows the same codes, and reads them out of the error message.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct hip_bfloat16;
struct __hip_bfloat16;
struct __hip_fp8_e4m3;
struct __hip_fp8_e5m2;
struct kiln_bf16;
struct kiln_fp8e4nv;
struct kiln_fp8e5;

template <class kiln_T, bool = __is_enum(kiln_T)> struct kiln_element {
  static const int code = __is_class(kiln_T) || __is_union(kiln_T) ? 16 : 17;
};
template <class kiln_T>
struct kiln_element<kiln_T, true> {
  static const int code = kiln_element<__underlying_type(kiln_T)>::code == 0 ? 0
                          : sizeof(kiln_T) == 1                              ? 18
                          : sizeof(kiln_T) == 2                              ? 19
                          : sizeof(kiln_T) == 4                              ? 20
                          : sizeof(kiln_T) == 8                              ? 21
                                                                             : 17;
};

#define KILN_ELEMENT(type, number) \
  template <> struct kiln_element<type, false> { static const int code = number; };
KILN_ELEMENT(bool, 0)
KILN_ELEMENT(signed char, 1)
KILN_ELEMENT(short, 2)
KILN_ELEMENT(int, 3)
KILN_ELEMENT(long, 4)
KILN_ELEMENT(long long, 4)
KILN_ELEMENT(unsigned char, 5)
KILN_ELEMENT(unsigned short, 6)
KILN_ELEMENT(unsigned int, 7)
KILN_ELEMENT(unsigned long, 8)
KILN_ELEMENT(unsigned long long, 8)
KILN_ELEMENT(__nv_fp8_e4m3, 9)
KILN_ELEMENT(__hip_fp8_e4m3, 9)
KILN_ELEMENT(kiln_fp8e4nv, 9)
KILN_ELEMENT(__nv_fp8_e5m2, 10)
KILN_ELEMENT(__hip_fp8_e5m2, 10)
KILN_ELEMENT(kiln_fp8e5, 10)
KILN_ELEMENT(__half, 11)
#if defined(__aarch64__) && !defined(__CUDACC__) && !defined(__HIP__)
KILN_ELEMENT(__fp16, 11)
#elif defined(__FLT16_MAX__) && !defined(__CUDACC__)
__extension__ KILN_ELEMENT(_Float16, 11)
#endif
KILN_ELEMENT(__nv_bfloat16, 12)
KILN_ELEMENT(hip_bfloat16, 12)
KILN_ELEMENT(__hip_bfloat16, 12)
KILN_ELEMENT(kiln_bf16, 12)
KILN_ELEMENT(float, 13)
KILN_ELEMENT(double, 14)
KILN_ELEMENT(char, 15)
#undef KILN_ELEMENT

template <class kiln_T> struct kiln_bare { typedef kiln_T type; };
template <class kiln_T> struct kiln_bare<const kiln_T> { typedef kiln_T type; };
template <class kiln_T> struct kiln_bare<volatile kiln_T> { typedef kiln_T type; };
template <class kiln_T> struct kiln_bare<const volatile kiln_T> { typedef kiln_T type; };
template <class kiln_T> struct kiln_bare<kiln_T* __restrict__> { typedef kiln_T* type; };
// A GPU kernel would take the value for an address: only the CPU's adapter can bind a reference.
#if !defined(__CUDACC__) && !defined(__HIP__)
template <class kiln_T> struct kiln_bare<const kiln_T&> : kiln_bare<kiln_T> {};
#endif

template <class kiln_T> struct kiln_parameter : kiln_element<kiln_T> {};
template <class kiln_T> struct kiln_parameter<kiln_T*> {
  static const int code = 32 + kiln_element<typename kiln_bare<kiln_T>::type>::code;
};

template <class...> struct kiln_types {};
#ifdef __CUDACC_RTC__
#define KILN_DECLARE __device__
#else
#define KILN_DECLARE
#endif
template <class kiln_R, class... kiln_T>
KILN_DECLARE kiln_types<typename kiln_bare<kiln_T>::type...> kiln_types_of(kiln_R (*)(kiln_T...));

// A mask has a bit for each code that its parameter may have.
template <unsigned long long...> struct kiln_masks {};
template <class, class> struct kiln_agree { static const bool all = false; };
template <> struct kiln_agree<kiln_types<>, kiln_masks<> > { static const bool all = true; };
template <class kiln_T, class... kiln_Ts, unsigned long long kiln_mask, unsigned long long... kiln_more>
struct kiln_agree<kiln_types<kiln_T, kiln_Ts...>, kiln_masks<kiln_mask, kiln_more...> > {
  static const bool all = (kiln_mask >> kiln_parameter<kiln_T>::code & 1) != 0 &&
                          kiln_agree<kiln_types<kiln_Ts...>, kiln_masks<kiln_more...> >::all;
};

template <int...> struct kiln_found;
template <bool kiln_agreed, class> struct kiln_verdict {
  static_assert(kiln_agreed, "the manifest's args differ from the kernel's parameters");
  typedef char kiln_even_if_static_assert_is_a_macro[kiln_agreed ? 1 : -1];
};
template <int, class, class> struct kiln_check;
template <int kiln_entry, class... kiln_T, class kiln_Masks>
struct kiln_check<kiln_entry, kiln_types<kiln_T...>, kiln_Masks>
    : kiln_verdict<kiln_agree<kiln_types<kiln_T...>, kiln_Masks>::all,
                   kiln_found<kiln_entry, kiln_parameter<kiln_T>::code...> > {};
