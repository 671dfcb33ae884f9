// Each decoder gives element `i` of block `b`. The numbers in them are byte offsets in the block,
// field widths and the offsets of codes, all fixed by the formats.
#include "ops/quantize/gguf_blocks.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/parallel.h"
#include "lowbit/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using Block = const uint8_t*;
using kernels::GgufType;

template <typename T>
T stored(Block bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float half(Block bytes) { return to_float(stored<Half>(bytes)); }
float times(float scale, int code) { return scale * static_cast<float>(code); }

// Field `i` of an array in which each run of `Run` bytes holds its first `Run` fields in the lowest
// bits of those bytes, the next `Run` above them, and so on.
template <size_t Bits, size_t Run>
int field(Block bytes, size_t i) {
  constexpr size_t kPerByte = 8 / Bits;
  const size_t plane = i / Run;
  return bytes[plane / kPerByte * Run + i % Run] >> (plane % kPerByte * Bits) & ((1 << Bits) - 1);
}

int five_bits(Block bytes, size_t i) {
  return field<1, 1>(bytes, i) << 4 | field<4, 16>(bytes + 4, i);
}

int nonlinear_level(int code) {
  static constexpr std::array kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[static_cast<size_t>(code)];
}

// Twice the value of a 4-bit float.
int doubled_e2m1(int code) {
  const int exponent = code >> 1 & 3;
  const int magnitude = exponent == 0 ? code & 1 : (2 + (code & 1)) << (exponent - 1);
  return code < 8 ? magnitude : -magnitude;
}

// Each 32 elements have a 6-bit scale and a 6-bit minimum.
float with_six_bit_range(Block b, size_t i, int code) {
  const size_t part = i / 32;
  const auto six_bits = [&](size_t which) {
    const int shared = b[4 + 4 * which + part % 4];
    return part < 4 ? shared & 63 : shared >> 6 << 4 | (b[8 + part] >> 4 * which & 15);
  };
  return times(times(half(b), six_bits(0)), code) - times(half(b + 2), six_bits(1));
}

float q4_0(Block b, size_t i) { return times(half(b), field<4, 16>(b + 2, i) - 8); }
float q4_1(Block b, size_t i) { return times(half(b), field<4, 16>(b + 4, i)) + half(b + 2); }
float q5_0(Block b, size_t i) { return times(half(b), five_bits(b + 2, i) - 16); }
float q5_1(Block b, size_t i) { return times(half(b), five_bits(b + 4, i)) + half(b + 2); }
float q8_0(Block b, size_t i) { return times(half(b), stored<int8_t>(b + 2 + i)); }
float q8_1(Block b, size_t i) { return times(half(b), stored<int8_t>(b + 4 + i)); }
float q8_k(Block b, size_t i) { return times(stored<float>(b), stored<int8_t>(b + 4 + i)); }
float q1_0(Block b, size_t i) { return times(half(b), 2 * field<1, 1>(b + 2, i) - 1); }
float q2_0(Block b, size_t i) { return times(half(b), field<2, 1>(b + 2, i) - 1); }
float tq2_0(Block b, size_t i) { return times(half(b + 64), field<2, 32>(b, i) - 1); }
float iq4_nl(Block b, size_t i) { return times(half(b), nonlinear_level(field<4, 16>(b + 2, i))); }
float q4_k(Block b, size_t i) { return with_six_bit_range(b, i, field<4, 32>(b + 16, i)); }

float q5_k(Block b, size_t i) {
  return with_six_bit_range(b, i, field<1, 32>(b + 16, i) << 4 | field<4, 32>(b + 48, i));
}

float q2_k(Block b, size_t i) {
  const int range = b[i / 16];
  return times(times(half(b + 80), range & 15), field<2, 32>(b + 16, i)) -
         times(half(b + 82), range >> 4);
}

float q3_k(Block b, size_t i) {
  const int scale = field<2, 4>(b + 104, i / 16) << 4 | field<4, 8>(b + 96, i / 16);
  const int code = field<1, 32>(b, i) << 2 | field<2, 32>(b + 32, i);
  return times(times(half(b + 108), scale - 32), code - 4);
}

float q6_k(Block b, size_t i) {
  const int code = field<2, 32>(b + 128, i) << 4 | field<4, 64>(b, i);
  return times(times(half(b + 208), stored<int8_t>(b + 192 + i / 16)), code - 32);
}

float iq4_xs(Block b, size_t i) {
  const int scale = field<2, 1>(b + 2, i / 32) << 4 | field<4, 1>(b + 4, i / 32);
  return times(times(half(b), scale - 32), nonlinear_level(field<4, 16>(b + 8, i)));
}

// A byte is a fraction of 256, whose leading digits in base 3 are the codes. The runs have 32, 16
// and 4 bytes.
float tq1_0(Block b, size_t i) {
  const size_t first = i < 160 ? 0 : (i < 240 ? 160 : 240);
  const size_t run = i < 160 ? 32 : (i < 240 ? 16 : 4);
  int fraction = b[first / 5 + (i - first) % run];
  for (size_t digit = (i - first) / run; digit > 0; --digit) fraction = fraction * 3 % 256;
  return times(half(b + 52), fraction * 3 / 256 - 1);
}

float mxfp4(Block b, size_t i) {
  return times(std::ldexp(1.0F, b[0] - 128), doubled_e2m1(field<4, 16>(b + 1, i)));
}

// Each 16 elements have an unsigned 8-bit float as their scale, whose NaN counts as 0.
float nvfp4(Block b, size_t i) {
  const int bits = b[i / 16] == 127 ? 0 : b[i / 16];
  const int exponent = bits >> 3 & 15;
  const int scale = exponent == 0 ? bits & 7 : (8 + (bits & 7)) << (exponent - 1);
  return times(times(0x1p-10F, scale), doubled_e2m1(field<4, 8>(b + 4, i)));
}

constexpr auto kFormats = std::to_array<GgufFormat>({
    {"gguf:q1_0", 128, 18, q1_0},
    {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q4_0", 32, 18, q4_0, GgufType::q4_0},
    {"gguf:q4_1", 32, 20, q4_1, GgufType::q4_1},
    {"gguf:q5_0", 32, 22, q5_0, GgufType::q5_0},
    {"gguf:q5_1", 32, 24, q5_1, GgufType::q5_1},
    {"gguf:q8_0", 32, 34, q8_0, GgufType::q8_0},
    {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k, GgufType::q2_k},
    {"gguf:q3_k", 256, 110, q3_k, GgufType::q3_k},
    {"gguf:q4_k", 256, 144, q4_k, GgufType::q4_k},
    {"gguf:q5_k", 256, 176, q5_k, GgufType::q5_k},
    {"gguf:q6_k", 256, 210, q6_k, GgufType::q6_k},
    {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl, GgufType::iq4_nl},
    {"gguf:iq4_xs", 256, 136, iq4_xs, GgufType::iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
});

}  // namespace

const GgufFormat* find_gguf_format(std::string_view name) {
  for (const GgufFormat& format : kFormats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

const GgufFormat& gguf_format(std::string_view name) {
  if (const GgufFormat* format = find_gguf_format(name)) return *format;
  fail(ErrorCode::unsupported, "the format \"", name, "\" is not supported");
}

Step decode_blocks_step(const GgufFormat& format, const Shape& shape) {
  constexpr size_t kBlockGrain = 16;
  const size_t blocks = static_cast<size_t>(element_count(shape)) / format.elements;
  const auto run = [format, blocks](const Buffers& buffers, Executor& executor) {
    parallel_ranges(executor, blocks, kBlockGrain, [&](size_t block, size_t end, int) {
      for (; block < end; ++block) {
        Block bytes = static_cast<Block>(buffers.inputs[0]) + block * format.bytes;
        auto* output = static_cast<float*>(buffers.outputs[0]) + block * format.elements;
        for (size_t i = 0; i < format.elements; ++i) output[i] = format.decode(bytes, i);
      }
    });
  };
  return {.output_shape = shape, .kernel = "blocks/loop", .run = run};
}

}  // namespace lowbit::ops
