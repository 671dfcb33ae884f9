#include "import/onnx/wire.h"

#include <gtest/gtest.h>

#include "support/harness.h"
#include "support/model_writer.h"

namespace lowbit::test {
namespace {

using namespace std::string_literals;

std::vector<onnx::Field> fields_of(const std::string& message) {
  std::vector<onnx::Field> fields;
  onnx::for_each_field(bytes_of(message),
                       [&](const onnx::Field& field) { fields.push_back(field); });
  return fields;
}

TEST(Wire, ReadsEachWireType) {
  const std::string message =
      "\x08\x96\x01"s + "\x12\x02hi" + "\x1D\x00\x00\xC0\x3F"s + "\xA1\x06\x01\0\0\0\0\0\0\x80"s;
  const std::vector<onnx::Field> fields = fields_of(message);
  ASSERT_EQ(fields.size(), 4U);
  EXPECT_EQ(fields[0].integer(), 150);
  EXPECT_EQ(fields[1].string(), "hi");
  EXPECT_EQ(fields[2].real(), 1.5F);
  EXPECT_EQ(fields[3].number, 100U);
  EXPECT_EQ(fields[3].bits, 0x8000000000000001U);
}

TEST(Wire, RepeatedFieldsMayBePackedOrNot) {
  const std::string message =
      integer_field(1, -1) + bytes_field(1, varint(300) + varint(uint64_t{1} << 63));
  std::vector<int64_t> values;
  for (const onnx::Field& field : fields_of(message)) field.append_integers(values);
  EXPECT_EQ(values, (std::vector<int64_t>{-1, 300, INT64_MIN}));
}

TEST(Wire, RefusesDamage) {
  expect_error([] { fields_of("\x08\x96"); }, "truncated");
  expect_error([] { fields_of("\x12\x03hi"); }, "needs 3 bytes, but 2 remain");
  expect_error([] { fields_of("\x12" + varint(UINT64_MAX)); }, "truncated");
  expect_error([] { fields_of("\x1D\x01\x02"); }, "truncated");
  expect_error([] { fields_of("\x08" + std::string(11, '\x80')); }, "longer than 10 bytes");
  expect_error([] { fields_of("\x0B"); }, "unknown wire type 3");
  expect_error([] { fields_of("\0\0"s); }, "number 0");
  expect_error([] { fields_of("\x08\x01")[0].bytes(); }, "wrong wire type");
}

}  // namespace
}  // namespace lowbit::test
