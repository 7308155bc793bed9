// Each kernel counts its blocks in out[0], and gives its cluster and block sizes in out[1], out[2].
__device__ void report(int* out) {
  int cluster_size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster_size));
  if (threadIdx.x || threadIdx.y) return;
  atomicAdd(out, 1);
  out[1] = cluster_size;
  out[2] = blockDim.x * blockDim.y;
}

extern "C" {
__global__ void __cluster_dims__(4, 4, 1) sixteen(int* out) { report(out); }
__global__ void __cluster_dims__() explicit_cluster(int* out) { report(out); }
__global__ void __block_size__((32, 2, 1), (2, 1, 1)) sized(int* out) { report(out); }
__global__ void __block_size__((32, 2, 1), (2, 2, 1)) sized_square(int* out) { report(out); }
__global__ void __block_size__((32, 2, 1)) sized_block(int* out) { report(out); }
}
