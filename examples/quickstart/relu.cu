template <typename Value>
__global__ void relu(const Value* x, Value* out, int n) {
  const long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] > Value(0) ? x[i] : Value(0);
}
