__constant__ float table[4];

__global__ void look_up(const int* keys, float* out) {
  out[blockIdx.x] = table[keys[blockIdx.x]];
}
