#include "fuzz/same_bits.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "tensor/dtype.h"

namespace lowbit::fuzz {
namespace {

const kernels::Table* chosen_backend = nullptr;

double stored_value(const Tensor& flat, int64_t index) { return flat[index].item(); }

}  // namespace

// The linker's --wrap sends the library's calls of kernels::active() here.
const kernels::Table& wrapped_active() asm("__wrap__ZN6lowbit7kernels6activeEv");
const kernels::Table& wrapped_active() { return *chosen_backend; }

void use_backend(size_t index) {
  static const std::vector<const kernels::Table*> tables = kernels::available();
  chosen_backend = tables[index % tables.size()];
}

void report(std::string_view message) {
  std::cerr << "lowbit is wrong: " << message << '\n';
  std::abort();
}

void expect_same(const Tensor& a, const Tensor& b, std::string_view what) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) {
    report(text(what, ": ", a.dtype(), a.shape(), " against ", b.dtype(), b.shape()));
  }
  if (a.size() == 0) return;
  const auto flatten = [](const Tensor& tensor) {
    return (tensor.is_quantized() ? tensor.int_repr() : tensor).reshape({tensor.size()});
  };
  const Tensor flat_a = flatten(a);
  const Tensor flat_b = flatten(b);
  const auto* bytes_a = static_cast<const std::byte*>(flat_a.raw_data());
  const auto* bytes_b = static_cast<const std::byte*>(flat_b.raw_data());
  if (std::memcmp(bytes_a, bytes_b, a.byte_size()) == 0) return;
  const size_t width = element_size(a.dtype());
  for (int64_t i = 0; i < a.size(); ++i) {
    if (width > 0 && std::memcmp(bytes_a + i * width, bytes_b + i * width, width) == 0) continue;
    const double x = stored_value(flat_a, i);
    const double y = stored_value(flat_b, i);
    if (width == 0 ? x == y : std::isnan(x) && std::isnan(y)) continue;
    report(text(what, ": element ", i, " of ", a.dtype(), a.shape(), " is ", x, " against ", y));
  }
}

}  // namespace lowbit::fuzz
