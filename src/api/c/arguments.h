// Checking a C caller's pointers, lists, enums and structs, and turning them into C++ values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "lowbit/dtype.h"
#include "lowbit/lowbit.h"

namespace lowbit::capi {

template <typename T>
T& non_null(T* pointer, const char* name) {
  require(pointer != nullptr, name, " is null");
  return *pointer;
}

template <typename T>
std::span<T> span_of(T* values, size_t count, const char* name) {
  require(values != nullptr || count == 0, name, " is null, but has a length of ", count);
  require(count <= PTRDIFF_MAX / sizeof(T), name, " cannot have a length of ", count);
  return {values, count};
}

template <typename T>
std::vector<T> vector_of(const T* values, size_t count, const char* name) {
  const std::span<const T> list = span_of(values, count, name);
  return {list.begin(), list.end()};
}

/// For a list in options. A forgotten count must not pass for the default.
template <typename T>
std::vector<T> list_from(const T* values, size_t count, const char* name) {
  require(values == nullptr || count > 0, name, " is set, but its count is 0");
  return vector_of(values, count, name);
}

/// A C enumerator and its meaning.
template <typename Enum>
struct Choice {
  int32_t number;
  Enum meaning;
};

template <typename Enum, size_t N>
Enum choose(const Choice<Enum> (&choices)[N], int32_t number, const char* name, const char* type) {
  for (const Choice<Enum>& choice : choices) {
    if (choice.number == number) return choice.meaning;
  }
  fail(ErrorCode::invalid_argument, name, " is ", number, ", which is not a ", type);
}

template <typename Enum, size_t N>
int32_t number_of(const Choice<Enum> (&choices)[N], Enum meaning) {
  for (const Choice<Enum>& choice : choices) {
    if (choice.meaning == meaning) return choice.number;
  }
  fail(ErrorCode::unsupported, "the result has a kind that the C API cannot name");
}

DType dtype_from(lowbit_type type, const char* name);
lowbit_type type_from(DType type);

int thread_count(size_t threads);

/// Copy between the caller's struct, of the size that it states, and this release's.
void read_sized(const void* theirs, std::span<std::byte> ours, const char* name);
void write_sized(std::span<const std::byte> ours, void* theirs, const char* name);

/// Fields that the caller's struct lacks are zero, as are all if it is null. Throws if it sets one
/// that this release lacks.
template <typename Struct>
Struct read_struct(const Struct* theirs, const char* name) {
  Struct ours = {};
  if (theirs != nullptr) read_sized(theirs, std::as_writable_bytes(std::span(&ours, 1)), name);
  return ours;
}

/// Fills the fields that the caller's struct has, with zero for those that this release lacks.
template <typename Struct>
void write_struct(const Struct& ours, Struct* theirs, const char* name) {
  write_sized(std::as_bytes(std::span(&ours, 1)), &non_null(theirs, name), name);
}

}  // namespace lowbit::capi
