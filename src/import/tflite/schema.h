// The tables of TFLite's schema, as far as running a model needs them.
#pragma once

#include <map>
#include <optional>

#include "graph/tensor_type.h"
#include "import/tflite/flatbuffer.h"

namespace lowbit::tflite {

using graph::Ints;

/// One scale, one for each index along `axis`, or one for each block along the last axis.
struct Quantization {
  Tensor scales;
  Tensor zero_points;  ///< As many, in s64.
  int64_t axis = 0;
  int64_t block_size = 0;

  bool is_symmetric() const;
};

/// The types that are no plain numbers.
enum class Kind : uint8_t { numbers, complex, resource, unsupported };

struct TensorInfo {
  std::string name;
  Kind kind = Kind::numbers;
  DType type = DType::f32;  ///< Of each part, if it is complex.
  std::string lack = {};    ///< What makes it unsupported, such as "the type STRING".
  Shape shape;              ///< A free axis has a placeholder here.
  Shape signature;          ///< The shape with -1 for each free axis; empty if the file gives none.
  std::optional<Quantization> quantization = {};  ///< Only for integers.
  Extent data = {};                               ///< The bytes of a constant.
  Table sparsity = {};

  const Shape& declared_shape() const { return signature.empty() ? shape : signature; }
  /// Absent unless it has one scale.
  std::optional<Encoding> encoding() const;
};

struct OperatorInfo {
  std::string name;  ///< Such as "CONV_2D", or a custom operator's own.
  bool is_custom = false;
  int64_t version = 1;
  Ints inputs;  ///< Indices of tensors; -1 for one that is left out.
  Ints outputs;
  Table options;
  Extent custom_options;
};

struct Subgraph {
  std::string name;
  std::vector<TensorInfo> tensors;
  Ints inputs;
  Ints outputs;
  std::vector<OperatorInfo> operators;

  const TensorInfo& tensor(int64_t index) const { return tensors[static_cast<size_t>(index)]; }
};

/// An entry point: a subgraph, with names for its inputs and outputs by the indices of the tensors.
struct SignatureInfo {
  std::string key;
  int64_t subgraph = 0;
  std::multimap<int64_t, std::string> inputs = {};
  std::multimap<int64_t, std::string> outputs = {};
};

class File {
 public:
  explicit File(Source& source);

  Source& source() const { return source_; }
  /// Reads it when it is first asked for, and checks its indices of tensors.
  const Subgraph& subgraph(int64_t index);
  std::vector<SignatureInfo> signatures() const;
  std::string description() const;
  /// The bytes that the model's metadata has under this name; none if there is no such entry.
  Extent metadata(std::string_view name) const;

 private:
  Extent buffer(int64_t index) const;
  TensorInfo read_tensor(const Table& table) const;
  void read_blocks(const Table& subgraph, const Table& tensor, TensorInfo& info) const;
  OperatorInfo read_operator(const Table& table) const;

  Source& source_;
  Table model_;
  std::map<int64_t, Subgraph> subgraphs_;
};

/// The schema's name for a built-in operator.
std::string builtin_name(int64_t code);

/// A constant's elements, dense even if they are stored sparse.
Tensor read_constant(Source& source, const TensorInfo& info);

}  // namespace lowbit::tflite
