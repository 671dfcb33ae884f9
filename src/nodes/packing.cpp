// Pack and Unpack. Each group of digits makes one number, and the numbers of a row make one stream
// of bits, lowest first.
#include <bit>

#include "base/parallel.h"
#include "nodes/shaping.h"
#include "ops/copying.h"

namespace lowbit::nodes {
namespace {

constexpr size_t kGrainDigits = 4096;

struct Code {
  uint64_t radix;
  size_t group_size;
  size_t group_bits;
};

Code read_code(Attributes& attributes) {
  const std::optional<int64_t> bits = attributes.find<int64_t>("bits");
  require(!bits || (*bits >= 1 && *bits <= 8), "bits is ", bits.value_or(0),
          ", but must be from 1 to 8");
  const int64_t radix = bits ? int64_t{1} << *bits : attributes.get<int64_t>("radix");
  const int64_t group_size = bits ? 1 : attributes.get<int64_t>("group_size");
  require(radix >= 2 && radix <= 256 && group_size >= 1, "cannot pack groups of ", group_size,
          " digits of radix ", radix);
  int64_t numbers = 1;
  for (int64_t i = 0; i < group_size; ++i) numbers = checked_mul(numbers, radix);
  return {static_cast<uint64_t>(radix), static_cast<size_t>(group_size),
          static_cast<size_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)))};
}

// The digits and words of a row are `inner` elements apart. Words are little-endian.
struct Rows {
  Code code;
  size_t count;
  size_t inner;
  size_t digits;
  size_t words;
  size_t word_bytes;

  size_t byte_of(size_t bit) const {
    return bit / 8 / word_bytes * inner * word_bytes + bit / 8 % word_bytes;
  }

  void pack(const uint8_t* from, uint8_t* to) const {
    for (size_t bit = 0; bit < words * word_bytes * 8; bit += 8) to[byte_of(bit)] = 0;
    for (size_t first = 0, bit = 0; first < digits; first += code.group_size) {
      uint64_t number = 0;
      for (size_t i = std::min(first + code.group_size, digits); i-- > first;) {
        number = number * code.radix + from[i * inner];
      }
      for (size_t i = 0; i < code.group_bits; ++i, ++bit) {
        to[byte_of(bit)] |= static_cast<uint8_t>((number >> i & 1) << bit % 8);
      }
    }
  }

  void unpack(const uint8_t* from, uint8_t* to) const {
    for (size_t first = 0, bit = 0; first < digits; first += code.group_size) {
      uint64_t number = 0;
      for (size_t i = 0; i < code.group_bits; ++i, ++bit) {
        number |= (uint64_t{from[byte_of(bit)]} >> bit % 8 & 1) << i;
      }
      for (size_t i = first; i < std::min(first + code.group_size, digits);
           ++i, number /= code.radix) {
        to[i * inner] = static_cast<uint8_t>(number % code.radix);
      }
    }
  }

  void run(bool packs, const ops::Buffers& buffers, Executor& executor) const {
    const auto* from = static_cast<const uint8_t*>(buffers.inputs[0]);
    auto* to = static_cast<uint8_t*>(buffers.outputs[0]);
    parallel_ranges(executor, count, kGrainDigits / digits, [&](size_t row, size_t end, int) {
      for (; row < end; ++row) {
        const size_t digit = row / inner * digits * inner + row % inner;
        const size_t word = (row / inner * words * inner + row % inner) * word_bytes;
        packs ? pack(from + digit, to + word) : unpack(from + word, to + digit);
      }
    });
  }
};

// It unpacks if it has a second input, the number of digits.
class Packing final : public ParameterizedOp {
 public:
  Packing(Attributes& attributes, DType word)
      : code_(read_code(attributes)), axis_(attributes.integer("axis", -1)), word_(word) {
    require(word == DType::u8 || word == DType::u32, "the words are ", word,
            ", but must be u8 or u32");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = node.input_type(0).shape;
    if (shape) (*shape)[normalize_axis(axis_, shape->size())] = kUnknown;
    return {{node.input(1) ? DType::u8 : word_, shape}};
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    const bool packs = values[1] == nullptr;
    const int64_t count = packs ? 0 : integer_of(*values[1], "the count");
    require(count >= 0, "the count is ", count);
    return [this, packs, count](std::span<const Shape> shapes) {
      Shape shape = shapes[0];
      const size_t axis = normalize_axis(axis_, shape.size());
      const auto digits = static_cast<size_t>(packs ? shape[axis] : count);
      const size_t words = ceil_div(
          checked_mul(ceil_div(digits, code_.group_size), code_.group_bits), bit_width(word_));
      require(packs || words == static_cast<size_t>(shape[axis]), count, " digits take ", words,
              " words, but there are ", shape[axis]);
      const size_t inner = ops::count_of(shape, axis + 1, shape.size());
      const Rows rows{
          code_, ops::count_of(shape, 0, axis) * inner, inner, digits, words, element_size(word_)};
      shape[axis] = static_cast<int64_t>(packs ? words : digits);
      const auto run = [=](const ops::Buffers& buffers, Executor& executor) {
        rows.run(packs, buffers, executor);
      };
      return Binding{{.output_shape = shape, .kernel = "plain packing", .run = run}};
    };
  }

 private:
  Code code_;
  int64_t axis_;
  DType word_;
};

}  // namespace

void import_pack(Import& import) {
  check_type(import.input(0), {DType::u8}, "the input");
  const std::optional<int64_t> code = import.attributes.find<int64_t>("output_type");
  import.emit(import.make<Packing>(import.attributes, code ? dtype_from_onnx(*code) : DType::u8),
              {import.input(0)});
}

void import_unpack(Import& import) {
  check_index_type(import.input(1), "the count");
  import.emit(import.make<Packing>(import.attributes, import.input(0)->type.dtype),
              {import.input(0), import.input(1)});
}

}  // namespace lowbit::nodes
