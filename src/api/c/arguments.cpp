#include "api/c/arguments.h"

#include <algorithm>
#include <climits>
#include <cstring>

namespace lowbit::capi {
namespace {

constexpr Choice<DType> kTypes[] = {
    {LOWBIT_F32, DType::f32},
    {LOWBIT_F16, DType::f16},
    {LOWBIT_BF16, DType::bf16},
    {LOWBIT_F64, DType::f64},
    {LOWBIT_U2, DType::u2},
    {LOWBIT_S2, DType::s2},
    {LOWBIT_U4, DType::u4},
    {LOWBIT_S4, DType::s4},
    {LOWBIT_U8, DType::u8},
    {LOWBIT_S8, DType::s8},
    {LOWBIT_U16, DType::u16},
    {LOWBIT_S16, DType::s16},
    {LOWBIT_U32, DType::u32},
    {LOWBIT_S32, DType::s32},
    {LOWBIT_U64, DType::u64},
    {LOWBIT_S64, DType::s64},
    {LOWBIT_BOOL, DType::boolean},
    {LOWBIT_F8E4M3FN, DType::f8e4m3fn},
    {LOWBIT_F8E4M3FNUZ, DType::f8e4m3fnuz},
    {LOWBIT_F8E5M2, DType::f8e5m2},
    {LOWBIT_F8E5M2FNUZ, DType::f8e5m2fnuz},
    {LOWBIT_F8E8M0, DType::f8e8m0},
    {LOWBIT_F4E2M1, DType::f4e2m1},
};

constexpr size_t kSizeField = sizeof(size_t);

size_t stated_size(const void* theirs, const char* name) {
  // No struct will grow this far, so a larger size was never set. One with room for no other
  // field is the sizeof of a pointer to the struct.
  constexpr size_t kLargest = 4096;
  size_t size = 0;
  std::memcpy(&size, theirs, kSizeField);
  require(size > kSizeField && size <= kLargest && size % kSizeField == 0, name,
          "->struct_size is ", size, ", but must be the struct's sizeof");
  return size;
}

}  // namespace

DType dtype_from(lowbit_type type, const char* name) {
  return choose(kTypes, type, name, "lowbit_type");
}

lowbit_type type_from(DType type) { return number_of(kTypes, type); }

int thread_count(size_t threads) {
  require(threads <= INT_MAX, "there cannot be ", threads, " threads");
  return static_cast<int>(threads);
}

void read_sized(const void* theirs, std::span<std::byte> ours, const char* name) {
  const size_t size = stated_size(theirs, name);
  const auto* bytes = static_cast<const std::byte*>(theirs);
  for (size_t offset = ours.size(); offset < size; ++offset) {
    if (bytes[offset] != std::byte{0}) {
      fail(ErrorCode::unsupported, name, " sets a field at byte ", offset, ", which lowbit ",
           lowbit_version(), " does not know");
    }
  }
  std::memcpy(ours.data(), bytes, std::min(size, ours.size()));
}

void write_sized(std::span<const std::byte> ours, void* theirs, const char* name) {
  const size_t size = stated_size(theirs, name);
  const size_t shared = std::min(size, ours.size());
  auto* bytes = static_cast<std::byte*>(theirs);
  std::memcpy(bytes + kSizeField, ours.data() + kSizeField, shared - kSizeField);
  std::memset(bytes + shared, 0, size - shared);
}

}  // namespace lowbit::capi
