// Runs the model of model.py with no Python, on the arrays that it saved, and compares the outputs.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <vector>

#include "model.h"

namespace {

constexpr int kTokens = 48, kVocabulary = 320, kWidth = 128, kHidden = 352;
constexpr size_t kHalf = 2;
constexpr float kTolerance = 5e-3f;  // configs round their fp16 sums differently

using Buffer = std::shared_ptr<void>;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void check(kiln_status status) {
  if (status != KILN_OK) throw std::runtime_error(kiln_status_message(status));
}

Buffer allocate(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return Buffer(memory, cudaFree);
}

template <typename T>
std::vector<T> read(const std::filesystem::path& path) {
  std::vector<T> items(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
  return items;
}

Buffer upload(const std::filesystem::path& path) {
  const auto bytes = read<char>(path);
  Buffer buffer = allocate(bytes.size());
  check(cudaMemcpy(buffer.get(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  return buffer;
}

std::vector<float> forward(const std::filesystem::path& data) {
  const kiln_queue queue = kiln_cuda(nullptr);
  const auto linear = [&](Buffer x, Buffer weight, Buffer bias, int n, int k) {
    Buffer out = allocate(kTokens * n * kHalf);
    check(model_linear_kernel(queue, x.get(), weight.get(), bias.get(), out.get(), kTokens, n, k));
    return out;
  };
  const Buffer tokens = upload(data / "tokens"), table = upload(data / "table");
  const Buffer norm = upload(data / "norm");

  const Buffer state = allocate(kTokens * kWidth * kHalf);
  check(model_embed_kernel(queue, static_cast<const int64_t*>(tokens.get()), table.get(),
                           state.get(), kWidth, kTokens));
  const Buffer normed = allocate(kTokens * kWidth * kHalf);
  check(model_rms_norm_kernel(queue, state.get(), norm.get(), normed.get(), kWidth, 1e-5f, kTokens));

  const Buffer gate = linear(normed, upload(data / "gate"), nullptr, kHidden, kWidth);
  const Buffer up = linear(normed, upload(data / "up"), nullptr, kHidden, kWidth);
  const Buffer hidden = allocate(kTokens * kHidden * kHalf);
  check(model_swiglu_kernel(queue, gate.get(), up.get(), hidden.get(), kTokens * kHidden));
  const Buffer update = linear(hidden, upload(data / "down"), nullptr, kWidth, kHidden);
  check(model_accumulate_kernel(queue, state.get(), update.get(), kTokens * kWidth));

  const Buffer logits = linear(state, table, upload(data / "bias"), kVocabulary, kWidth);
  std::vector<float> result(kTokens * kVocabulary);
  const Buffer out = allocate(result.size() * sizeof(float));
  check(model_softmax_kernel(queue, logits.get(), static_cast<float*>(out.get()), kVocabulary,
                             kTokens));
  check(cudaMemcpy(result.data(), out.get(), result.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("name the folder that model.py wrote");
  const std::filesystem::path data = argv[1];
  const std::vector<float> expected = read<float>(data / "expected"), result = forward(data);
  const auto is_close = [](float ours, float theirs) {
    return std::abs(ours - theirs) <= kTolerance * theirs;
  };
  if (!std::equal(result.begin(), result.end(), expected.begin(), expected.end(), is_close)) {
    throw std::runtime_error("the output differs from PyTorch's");
  }
  std::printf("all %zu probabilities match PyTorch's\n", result.size());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
