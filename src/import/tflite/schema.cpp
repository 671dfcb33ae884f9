#include "import/tflite/schema.h"

#include <algorithm>

#include "graph/shape_limits.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::tflite {
namespace {

// The numbers of each table's fields.
struct ModelField {
  enum { kVersion, kCodes, kSubgraphs, kDescription, kBuffers, kMetadata = 6, kSignatures };
};
struct SubgraphField {
  enum { kTensors, kInputs, kOutputs, kOperators, kName };
};
struct TensorField {
  enum { kShape, kType, kBuffer, kName, kQuantization, kSparsity = 6, kSignature, kExternal = 10 };
};
struct QuantizationField {
  enum { kScales = 2, kZeroPoints, kDetailsType, kDetails, kAxis };
};
struct BlocksField {
  enum { kScales, kZeroPoints, kSize, kShape };
};
struct OperatorField {
  enum {
    kCode,
    kInputs,
    kOutputs,
    kOptions = 4,
    kCustom,
    kFarOffset = 9,
    kFarSize,
    kOptions2 = 12
  };
};
struct CodeField {
  enum { kOldBuiltin, kCustom, kVersion, kBuiltin };
};
struct BufferField {
  enum { kData, kFarOffset, kFarSize };
};
struct SignatureField {
  enum { kInputs, kOutputs, kKey, kSubgraph = 4 };
};
// Of a signature's tensors and of the metadata's buffers alike.
struct EntryField {
  enum { kName, kIndex };
};

constexpr int kBlockwiseDetails = 2;

void read_type(int code, TensorInfo& info) {
  using enum DType;
  static const std::map<int, DType> numbers = {
      {0, f32},  {1, f16},  {2, s32},  {3, u8},   {4, s64}, {6, boolean}, {7, s16}, {9, s8},
      {10, f64}, {12, u64}, {15, u32}, {16, u16}, {17, s4}, {18, bf16},   {19, s2}, {20, u4}};
  static const std::map<int, std::string_view> others = {{5, "STRING"},
                                                         {11, "COMPLEX128"},
                                                         {14, "VARIANT"},
                                                         {21, "FLOAT8_E4M3FN"},
                                                         {22, "FLOAT8_E5M2"}};
  constexpr int kComplex64 = 8;
  constexpr int kResource = 13;
  if (numbers.contains(code)) {
    info.type = numbers.at(code);
  } else if (code == kComplex64 || code == kResource) {
    info.kind = code == kResource ? Kind::resource : Kind::complex;
  } else {
    info.kind = Kind::unsupported;
    info.lack = others.contains(code) ? text("the type ", others.at(code)) : text("type ", code);
  }
}

// Converters also leave parameters on floats, and a scale of 0 on plain integers.
std::optional<Quantization> read_quantization(const Table& table, const TensorInfo& info) {
  const std::vector<float> scales = table.vector<float>(QuantizationField::kScales);
  const bool is_unset = scales.empty() || (scales.size() == 1 && scales[0] == 0);
  if (is_unset || is_float(info.type) || info.type == DType::boolean) return {};
  Ints zero_points = table.vector<int64_t>(QuantizationField::kZeroPoints);
  require(zero_points.size() <= 1 || zero_points.size() == scales.size(), "it has ", scales.size(),
          " scales, but ", zero_points.size(), " zero points");
  const int64_t shared = zero_points.empty() ? 0 : zero_points[0];
  zero_points.resize(scales.size(), shared);
  // The bias of a depthwise convolution may name the axis of the weights.
  const int64_t axis = info.shape.size() == 1 ? 0 : table.integer(QuantizationField::kAxis);
  return Quantization{ops::vector_tensor(scales), ops::vector_tensor(zero_points), axis};
}

// Large models keep data after the FlatBuffer, whose own offsets end at 2 GB.
Extent near_or_far(const Source& source, const Table& table, int data, int offset, int size) {
  const Extent far = {table.number<uint64_t>(offset), table.number<uint64_t>(size)};
  if (far.offset <= 1) return table.extent(data, 1);
  source.check(far.offset, far.count);
  return far;
}

void check_indices(const Ints& indices, const Subgraph& subgraph, int64_t least) {
  for (const int64_t index : indices) {
    require(index >= least && index < std::ssize(subgraph.tensors), "there is no tensor ", index,
            " among the ", subgraph.tensors.size());
  }
}

std::multimap<int64_t, std::string> tensor_names(const std::vector<Table>& entries) {
  std::multimap<int64_t, std::string> names;
  for (const Table& entry : entries) {
    names.emplace(entry.integer(EntryField::kIndex), entry.string(EntryField::kName));
  }
  return names;
}

}  // namespace

bool Quantization::is_symmetric() const {
  const int64_t* first = zero_points.data<int64_t>();
  return std::count(first, first + zero_points.size(), 0) == zero_points.size();
}

std::optional<Encoding> TensorInfo::encoding() const {
  if (!quantization || quantization->scales.size() != 1) return {};
  return Encoding{type, static_cast<float>(quantization->scales.item()),
                  static_cast<int32_t>(*quantization->zero_points.data<int64_t>())};
}

File::File(Source& source) : source_(source), model_(source, 0) {
  constexpr int64_t kSchemaVersion = 3;
  const int64_t version = model_.integer(ModelField::kVersion);
  if (version == kSchemaVersion) return;
  fail(ErrorCode::unsupported, "the TFLite schema has version ", version,
       "; supported: ", kSchemaVersion);
}

// By convention the first buffer is empty, and some files leave it out.
Extent File::buffer(int64_t index) const {
  if (index == 0 && model_.extent(ModelField::kBuffers, sizeof(uint32_t)).count == 0) return {};
  return near_or_far(source_, model_.item(ModelField::kBuffers, index, "buffer"),
                     BufferField::kData, BufferField::kFarOffset, BufferField::kFarSize);
}

TensorInfo File::read_tensor(const Table& table) const {
  TensorInfo info = {.name = table.string(TensorField::kName),
                     .shape = table.integers(TensorField::kShape),
                     .signature = table.integers(TensorField::kSignature),
                     .data = buffer(table.integer(TensorField::kBuffer)),
                     .sparsity = table.table(TensorField::kSparsity)};
  graph::check_rank(info.shape.size());
  if (info.signature.size() != info.shape.size()) info.signature.clear();
  if (std::ranges::any_of(info.shape, [](int64_t size) { return size < 0; })) {
    info.signature = info.shape;
  }
  for (int64_t& size : info.signature) size = std::max(size, graph::kUnknown);
  for (int64_t& size : info.shape) size = size < 0 ? 1 : size;
  read_type(table.byte(TensorField::kType), info);

  const Table quantization = table.table(TensorField::kQuantization);
  info.quantization = read_quantization(quantization, info);
  const int details = quantization.byte(QuantizationField::kDetailsType);
  if (details != 0 && details != kBlockwiseDetails) info.lack = "custom or multi-axis quantization";
  if (table.integer(TensorField::kExternal) != 0) info.lack = "weights in other files";
  if (!info.lack.empty()) info.kind = Kind::unsupported;
  return info;
}

// The scales and zero points of blocks are tensors of the subgraph.
void File::read_blocks(const Table& subgraph, const Table& tensor, TensorInfo& info) const {
  const Table quantization = tensor.table(TensorField::kQuantization);
  if (quantization.byte(QuantizationField::kDetailsType) != kBlockwiseDetails) return;
  const Table blocks = quantization.table(QuantizationField::kDetails);
  if (!blocks.integers(BlocksField::kShape).empty()) {
    info.kind = Kind::unsupported;
    info.lack = "quantization in blocks of several axes";
    return;
  }
  const int64_t size = blocks.integer(BlocksField::kSize);
  require(size > 0 && !info.shape.empty() && info.shape.back() % size == 0, "blocks of ", size,
          " do not divide the last axis of ", info.shape);
  Shape shape = info.shape;
  shape.back() /= size;
  const auto parameters = [&](int64_t index, DType type) {
    const Tensor stored = read_constant(
        source_, read_tensor(subgraph.item(SubgraphField::kTensors, index, "tensor")));
    require(stored.size() == element_count(shape), "the blocks have shape ", shape,
            ", but their parameters ", stored.shape());
    Tensor converted = Tensor::empty(type, shape);
    ops::cast_elements(stored, type, converted.raw_data());
    return converted;
  };
  const Tensor scales = parameters(blocks.integer(BlocksField::kScales), DType::f32);
  const int64_t zero_points = blocks.integer(BlocksField::kZeroPoints);
  info.quantization = {
      scales,
      zero_points > 0 ? parameters(zero_points, DType::s64) : ops::filled(DType::s64, {1}, 0),
      std::ssize(shape) - 1, size};
}

OperatorInfo File::read_operator(const Table& table) const {
  const Table code =
      model_.item(ModelField::kCodes, table.integer(OperatorField::kCode), "operator code");
  // The field of one byte filled up, and later codes have a wider one.
  const std::string name = builtin_name(std::max<int64_t>(
      code.number<int8_t>(CodeField::kOldBuiltin), code.integer(CodeField::kBuiltin)));
  const bool is_custom = name == "CUSTOM";
  const Table options = table.table(OperatorField::kOptions);
  return {.name = is_custom ? code.string(CodeField::kCustom) : name,
          .is_custom = is_custom,
          .version = code.integer(CodeField::kVersion, 1),
          .inputs = table.integers(OperatorField::kInputs),
          .outputs = table.integers(OperatorField::kOutputs),
          .options = options.is_present() ? options : table.table(OperatorField::kOptions2),
          .custom_options = near_or_far(source_, table, OperatorField::kCustom,
                                        OperatorField::kFarOffset, OperatorField::kFarSize)};
}

const Subgraph& File::subgraph(int64_t index) {
  if (const auto found = subgraphs_.find(index); found != subgraphs_.end()) return found->second;
  const Table table = model_.item(ModelField::kSubgraphs, index, "subgraph");
  Subgraph read = {.name = table.string(SubgraphField::kName),
                   .inputs = table.integers(SubgraphField::kInputs),
                   .outputs = table.integers(SubgraphField::kOutputs)};
  for (const Table& tensor : table.tables(SubgraphField::kTensors)) {
    with_context(text("tensor ", read.tensors.size(), " of subgraph ", index), [&] {
      read_blocks(table, tensor, read.tensors.emplace_back(read_tensor(tensor)));
    });
  }
  for (const Table& entry : table.tables(SubgraphField::kOperators)) {
    with_context(text("operator ", read.operators.size(), " of subgraph ", index), [&] {
      const OperatorInfo& added = read.operators.emplace_back(read_operator(entry));
      check_indices(added.inputs, read, -1);
      check_indices(added.outputs, read, 0);
    });
  }
  check_indices(read.inputs, read, 0);
  check_indices(read.outputs, read, 0);
  return subgraphs_.emplace(index, std::move(read)).first->second;
}

std::vector<SignatureInfo> File::signatures() const {
  std::vector<SignatureInfo> list;
  for (const Table& table : model_.tables(ModelField::kSignatures)) {
    list.push_back({table.string(SignatureField::kKey), table.integer(SignatureField::kSubgraph),
                    tensor_names(table.tables(SignatureField::kInputs)),
                    tensor_names(table.tables(SignatureField::kOutputs))});
  }
  return list;
}

std::string File::description() const { return model_.string(ModelField::kDescription); }

Extent File::metadata(std::string_view name) const {
  for (const Table& entry : model_.tables(ModelField::kMetadata)) {
    if (entry.string(EntryField::kName) == name) return buffer(entry.integer(EntryField::kIndex));
  }
  return {};
}

}  // namespace lowbit::tflite
