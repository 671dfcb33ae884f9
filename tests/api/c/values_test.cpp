// Sequences, optionals, seeds and initializers that can be fed.
#include "api/c/support.h"
#include "support/model_writer.h"

namespace lowbit::test::c {
namespace {

using Numbers = std::vector<float>;

std::string float_type() { return bytes_field(1, integer_field(1, 1)); }
std::string container_type(uint32_t kind) {
  return bytes_field(kind, bytes_field(1, float_type()));
}

// A model whose output "y" is `op` of its one input "x". `more` holds further fields of the graph.
std::string unary_model(const std::string& op, const std::string& type,
                        const std::string& more = "") {
  const std::string node = bytes_field(1, "x") + bytes_field(2, "y") + bytes_field(4, op);
  const std::string graph = bytes_field(1, node) +
                            bytes_field(11, bytes_field(1, "x") + bytes_field(2, type)) +
                            bytes_field(12, bytes_field(1, "y")) + more;
  return integer_field(1, 8) + bytes_field(7, graph) + bytes_field(8, integer_field(2, 18));
}

// A null `x` is not fed.
Owned<lowbit_tensor> result_for(const Owned<lowbit_session>& session, lowbit_tensor* x,
                                const lowbit_run_options* options = nullptr) {
  const lowbit_named_tensor input = {"x", x};
  lowbit_named_tensor output = {"y"};
  ok(lowbit_session_run(session.get(), &input, x != nullptr ? 1 : 0, &output, 1, options));
  return Owned<lowbit_tensor>(output.tensor);
}

TEST(CValues, ASequenceGoesInAndComesOut) {
  const auto session = load(unary_model("SequenceErase", container_type(4)));
  EXPECT_TRUE(
      get<lowbit_value_info>(lowbit_session_get_input, session.get(), size_t{0}).is_sequence);
  const auto first = floats({2}, {1, 2});
  const auto second = floats({1}, {3});
  const std::vector items = {first.get(), second.get()};
  const auto x =
      make<lowbit_tensor>(lowbit_sequence_create, LOWBIT_F32, items.data(), items.size());
  const auto y = result_for(session, x.get());
  EXPECT_TRUE(info_of(y.get()).is_sequence);
  EXPECT_EQ(info_of(y.get()).item_count, 1U);
  EXPECT_EQ(elements<float>(make<lowbit_tensor>(lowbit_sequence_item, y.get(), size_t{0}).get()),
            (Numbers{1, 2}));

  lowbit_tensor* none = nullptr;
  EXPECT_TRUE(refused(lowbit_sequence_item(y.get(), 1, &none), "the sequence has 1"));
  EXPECT_TRUE(refused(lowbit_sequence_item(first.get(), 0, &none), "not a sequence"));
  EXPECT_TRUE(refused(lowbit_sequence_create(LOWBIT_U8, items.data(), 2, &none), "has type f32"));
}

TEST(CValues, AnOptionalThatIsLeftOutIsNone) {
  const auto session = load(unary_model("Identity", container_type(9)));
  EXPECT_TRUE(
      get<lowbit_value_info>(lowbit_session_get_output, session.get(), size_t{0}).is_optional);
  EXPECT_TRUE(info_of(result_for(session, nullptr).get()).is_none);
  EXPECT_EQ(elements<float>(result_for(session, floats({1}, {4}).get()).get()), Numbers{4});
}

TEST(CValues, ARunsSeedGivesTheFirstNumbersOfASessionWithIt) {
  const std::string model = unary_model("RandomNormalLike", float_type());
  const uint64_t seed = 5;
  const lowbit_session_options session_options = {.struct_size = sizeof session_options,
                                                  .seed = &seed};
  const lowbit_run_options run_options = {.struct_size = sizeof run_options, .seed = &seed};
  const auto session = load(model, &session_options);
  const auto x = floats({3}, {0, 0, 0});
  const Numbers first = elements<float>(result_for(session, x.get()).get());
  EXPECT_NE(elements<float>(result_for(session, x.get()).get()), first);
  EXPECT_EQ(elements<float>(result_for(load(model), x.get(), &run_options).get()), first);
}

TEST(CValues, AnInitializerCanBeFedAfterTheModelsBytesAreGone) {
  const std::string two = std::string("\0\0\0\x40", 4);
  std::string model =
      unary_model("Neg", float_type(),
                  bytes_field(5, integer_field(2, 1) + bytes_field(8, "x") + bytes_field(9, two)));
  const auto session = load(model);
  std::fill(model.begin(), model.end(), '\0');
  const auto info = get<lowbit_session_info>(lowbit_session_get_info, session.get());
  EXPECT_EQ(info.input_count, 0U);
  EXPECT_EQ(info.overridable_initializer_count, 1U);
  EXPECT_STREQ(
      get<lowbit_value_info>(lowbit_session_get_overridable_initializer, session.get(), size_t{0})
          .name,
      "x");
  EXPECT_EQ(elements<float>(result_for(session, floats({2}, {3, 4}).get()).get()),
            (Numbers{-3, -4}));
  EXPECT_EQ(elements<float>(result_for(session, nullptr).get()), Numbers{-2});
}

}  // namespace
}  // namespace lowbit::test::c
