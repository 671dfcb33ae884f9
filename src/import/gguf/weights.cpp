#include "import/gguf/weights.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <set>

#include "base/parallel.h"
#include "cache/steps.h"

namespace lowbit::gguf {
namespace {

using TensorInfo = GgufContents::TensorInfo;

// A piece is still in the second-level cache when it is packed.
constexpr size_t kPieceBytes = size_t{192} << 10;
// Far above any real model. It bounds the buffers through which rows are read.
constexpr int64_t kLongestRow = int64_t{1} << 20;

std::optional<DType> float_type(std::string_view name) {
  if (name == "F32") return DType::f32;
  if (name == "F16") return DType::f16;
  if (name == "BF16") return DType::bf16;
  return {};
}

// Null unless products can read it.
const ops::GgufFormat* block_format(std::string_view name) {
  std::string spelling = "gguf:";
  for (const char letter : name) {
    spelling += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  const ops::GgufFormat* format = ops::find_gguf_format(spelling);
  return format && format->type ? format : nullptr;
}

void check_types(const std::vector<TensorInfo>& tensors) {
  std::set<std::string_view> others;
  for (const TensorInfo& tensor : tensors) {
    if (!float_type(tensor.type) && !block_format(tensor.type)) others.insert(tensor.type);
  }
  if (others.empty()) return;
  std::string list;
  for (const std::string_view type : others) list += text(list.empty() ? "" : ", ", type);
  fail(ErrorCode::unsupported, "weights of type ", list,
       " are not supported; F32, F16, BF16, Q8_0, ",
       "Q4_0, Q4_1, Q5_0, Q5_1, Q2_K to Q6_K, IQ4_NL and IQ4_XS are");
}

// Absent for floats.
std::optional<ops::GgufLayout> layout_of(const TensorInfo& tensor) {
  if (float_type(tensor.type)) return {};
  require(tensor.shape.size() == 2, "it has shape ", tensor.shape, ", but only a matrix can be ",
          tensor.type);
  if (tensor.shape[1] > kLongestRow) {
    fail(ErrorCode::limit_exceeded, "its rows have ", tensor.shape[1],
         " elements, but the limit is ", kLongestRow);
  }
  return ops::GgufLayout(*block_format(tensor.type), tensor.shape[0], tensor.shape[1]);
}

Weight allocate(const TensorInfo& tensor) {
  const std::optional<ops::GgufLayout> layout = layout_of(tensor);
  return {layout ? layout->allocate() : Tensor::empty(*float_type(tensor.type), tensor.shape),
          layout};
}

struct Piece {
  const TensorInfo* tensor;
  const Weight* weight;
  uint64_t first;
  size_t bytes;
};

void read_piece(const Parts& parts, const Piece& piece, std::byte* buffer) {
  const auto& [tensor, layout] = *piece.weight;
  const std::span bytes(layout ? buffer : static_cast<std::byte*>(tensor.raw_data()) + piece.first,
                        piece.bytes);
  parts.read(*piece.tensor, piece.first, bytes);
  if (layout) layout->pack(piece.first / layout->row_bytes(), bytes, tensor);
}

void read_pieces(const Parts& parts, const std::vector<Piece>& pieces, Executor& executor) {
  ops::WorkspaceLayout layout;
  for (const Piece& piece : pieces) layout.per_thread = std::max(layout.per_thread, piece.bytes);
  const AlignedBuffer buffers(layout.size(executor.threads()));
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  parallel_for(executor, pieces.size(), [&](size_t index, int thread) {
    try {
      if (!has_failed) read_piece(parts, pieces[index], layout.thread_part(buffers.data(), thread));
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

std::vector<Tensor> read_tensors(const Parts& parts, Executor& executor) {
  std::deque<Weight> weights;
  std::vector<Tensor> tensors;
  std::vector<Piece> pieces;
  for (const TensorInfo& tensor : parts.contents().tensors) {
    const Weight& weight = weights.emplace_back(
        with_context(text("tensor \"", tensor.name, "\""), [&] { return allocate(tensor); }));
    tensors.push_back(weight.tensor);
    const size_t unit = weight.layout ? weight.layout->panel_bytes() : 1;
    const size_t length = std::max<size_t>(kPieceBytes / unit, 1) * unit;
    for (uint64_t first = 0; first < tensor.bytes; first += length) {
      pieces.push_back({&tensor, &weight, first, std::min<size_t>(length, tensor.bytes - first)});
    }
  }
  read_pieces(parts, pieces, executor);
  parts.check_unchanged();
  return tensors;
}

}  // namespace

Weights::Weights(const Parts& parts, Executor& executor) {
  const std::vector<TensorInfo>& stored = parts.contents().tensors;
  check_types(stored);
  const std::vector<Tensor> tensors =
      cache::step({}, "GGUF tensors", [&] { return read_tensors(parts, executor); });
  for (size_t i = 0; i < stored.size(); ++i) {
    unused_[stored[i].name] = {tensors.at(i), layout_of(stored[i])};
  }
}

Weight Weights::take(std::string_view name) {
  const auto found = unused_.find(name);
  require(found != unused_.end(), "tensor \"", name, "\" is missing");
  return std::move(unused_.extract(found).mapped());
}

void Weights::check_all_taken(std::string_view architecture) const {
  if (unused_.empty()) return;
  fail(ErrorCode::unsupported, "tensor \"", unused_.begin()->first,
       "\" is not supported in the architecture \"", architecture, "\"");
}

}  // namespace lowbit::gguf
