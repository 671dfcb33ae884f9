// What compiled programs rely on. A release may add to the numbers here, and never change them.
#include <cstddef>

#include "api/c/support.h"
#include "support/model_writer.h"

namespace lowbit::test::c {
namespace {

static_assert(LOWBIT_OK == 0 && LOWBIT_ERROR_INVALID_ARGUMENT == 1 &&
              LOWBIT_ERROR_INVALID_MODEL == 2 && LOWBIT_ERROR_UNSUPPORTED == 3 &&
              LOWBIT_ERROR_IO == 4 && LOWBIT_ERROR_LIMIT_EXCEEDED == 5 &&
              LOWBIT_ERROR_CANCELLED == 6 && LOWBIT_ERROR_INTERNAL == 7);
static_assert(LOWBIT_NOT_QUANTIZED == 0 && LOWBIT_PER_TENSOR == 1 && LOWBIT_PER_CHANNEL == 2 &&
              LOWBIT_PER_BLOCK == 3);
static_assert(LOWBIT_LAYOUT_KRSC == 0 && LOWBIT_LAYOUT_KCRS == 1 && LOWBIT_LAYOUT_GKRSC == 2 &&
              LOWBIT_LAYOUT_GRSCK == 3);
static_assert(LOWBIT_REDUCE_SUM == 1 && LOWBIT_REDUCE_MEAN == 2 && LOWBIT_REDUCE_MIN == 3 &&
              LOWBIT_REDUCE_MAX == 4);
static_assert(sizeof(lowbit_encoding) == 12 && sizeof(lowbit_range) == 8 &&
              sizeof(lowbit_named_tensor) == 16);

// Where each of the fields starts, and where the last one ends.
template <typename Struct, typename... Fields>
Sizes offsets(Fields Struct::*... fields) {
  const Struct sample = {};
  const auto at = [&](const auto* field) {
    return reinterpret_cast<const char*>(field) - reinterpret_cast<const char*>(&sample);
  };
  return {at(&(sample.*fields))..., std::max({at(&(sample.*fields) + 1)...})};
}

TEST(CAbi, TensorsAndSessionsKeepTheirFields) {
  using T = lowbit_tensor_info;
  EXPECT_EQ(offsets(&T::data, &T::type, &T::is_contiguous, &T::rank, &T::shape, &T::strides,
                    &T::element_count, &T::byte_size),
            (Sizes{8, 16, 20, 24, 32, 40, 48, 56, 64}));
  using Q = lowbit_quantization;
  EXPECT_EQ(
      offsets(&Q::granularity, &Q::axis, &Q::block_size, &Q::count, &Q::scales, &Q::zero_points),
      (Sizes{8, 12, 16, 24, 32, 40, 48}));
  using O = lowbit_session_options;
  EXPECT_EQ(offsets(&O::threads, &O::memory_limit, &O::executor), (Sizes{8, 16, 24, 32}));
  using X = lowbit_executor_options;
  EXPECT_EQ(offsets(&X::threads, &X::run, &X::context, &X::release), (Sizes{8, 16, 24, 32, 40}));
  using S = lowbit_session_info;
  EXPECT_EQ(offsets(&S::input_count, &S::output_count, &S::threads), (Sizes{8, 16, 24, 32}));
  using V = lowbit_value_info;
  EXPECT_EQ(offsets(&V::name, &V::type, &V::has_shape, &V::rank, &V::shape, &V::axis_names),
            (Sizes{8, 16, 20, 24, 32, 40, 48}));
  EXPECT_EQ(offsets(&T::is_sequence, &T::is_none, &T::item_count), (Sizes{64, 68, 72, 80}));
  EXPECT_EQ(offsets(&O::seed), (Sizes{40, 48}));
  EXPECT_EQ(offsets(&S::overridable_initializer_count), (Sizes{32, 40}));
  EXPECT_EQ(offsets(&V::is_sequence, &V::is_optional), (Sizes{56, 60, 64}));
  using N = lowbit_named_tensor;
  EXPECT_EQ(offsets(&N::name, &N::tensor), (Sizes{0, 8, 16}));
  using R = lowbit_run_options;
  EXPECT_EQ(offsets(&R::is_cancelled, &R::context, &R::seed), (Sizes{8, 16, 24, 32}));
}

TEST(CAbi, TheWeightCacheKeepsItsFields) {
  static_assert(LOWBIT_WEIGHT_CACHE_OFF == 0 && LOWBIT_WEIGHT_CACHE_FOUND == 1 &&
                LOWBIT_WEIGHT_CACHE_WRITTEN == 2 && LOWBIT_WEIGHT_CACHE_UNUSED == 3);
  using S = lowbit_session_options;
  EXPECT_EQ(offsets(&S::weight_cache, &S::weight_cache_limit), (Sizes{48, 56, 64}));
  using L = lowbit_language_model_options;
  EXPECT_EQ(offsets(&L::weight_cache, &L::weight_cache_limit), (Sizes{48, 56, 64}));
  using I = lowbit_weight_cache_info;
  EXPECT_EQ(offsets(&I::outcome, &I::file, &I::problem), (Sizes{8, 16, 24, 32}));
}

TEST(CAbi, LanguageModelsKeepTheirFields) {
  static_assert(LOWBIT_NOT_ENDED == 0 && LOWBIT_ENDED_BY_STOP_TOKEN == 1 &&
                LOWBIT_ENDED_BY_MAX_TOKENS == 2 && LOWBIT_ENDED_BY_FULL_CONTEXT == 3);
  using O = lowbit_language_model_options;
  EXPECT_EQ(
      offsets(&O::threads, &O::memory_limit, &O::executor, &O::context_length, &O::cache_type),
      (Sizes{8, 16, 24, 32, 40, 44}));
  using I = lowbit_language_model_info;
  EXPECT_EQ(
      offsets(&I::vocabulary_size, &I::context_length, &I::cache_bytes_per_token, &I::threads),
      (Sizes{8, 16, 24, 32, 40}));
  using F = lowbit_feed;
  EXPECT_EQ(offsets(&F::context, &F::tokens, &F::token_count, &F::logits),
            (Sizes{0, 8, 16, 24, 32}));
  using S = lowbit_sampling;
  EXPECT_EQ(offsets(&S::repetition_penalty, &S::repetition_window, &S::temperature, &S::top_k,
                    &S::top_p, &S::min_p, &S::seed),
            (Sizes{8, 16, 24, 32, 40, 48, 56, 64}));
  using G = lowbit_generation_options;
  EXPECT_EQ(offsets(&G::sampling, &G::max_tokens, &G::stop_tokens, &G::stop_token_count, &G::draft,
                    &G::no_speculation),
            (Sizes{8, 16, 24, 32, 40, 48, 52}));
  using T = lowbit_generated;
  EXPECT_EQ(offsets(&T::tokens, &T::token_count, &T::ending), (Sizes{8, 16, 24, 28}));
}

TEST(CAbi, OperatorsKeepTheirFields) {
  using E = lowbit_encoding;
  EXPECT_EQ(offsets(&E::type, &E::scale, &E::zero_point), (Sizes{0, 4, 8, 12}));
  EXPECT_EQ(offsets(&lowbit_range::min, &lowbit_range::max), (Sizes{0, 4, 8}));
  using C = lowbit_convolution_options;
  EXPECT_EQ(offsets(&C::groups, &C::input, &C::output, &C::clamp, &C::layout, &C::plain_sums,
                    &C::weight_scales, &C::weight_scale_count, &C::weight_zero_points,
                    &C::weight_zero_point_count, &C::strides, &C::stride_count, &C::dilations,
                    &C::dilation_count, &C::padding, &C::padding_count),
            (Sizes{8, 16, 28, 40, 48, 52, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136}));
  using M = lowbit_matmul_options;
  EXPECT_EQ(offsets(&M::groups, &M::input, &M::output, &M::clamp, &M::transposed, &M::plain_sums,
                    &M::weight_scales, &M::weight_scale_count, &M::weight_zero_points,
                    &M::weight_zero_point_count, &M::keep_float_input, &M::input_scale_per_call),
            (Sizes{8, 16, 28, 40, 48, 52, 56, 64, 72, 80, 88, 92, 96}));
  using Bag = lowbit_embedding_bag_options;
  EXPECT_EQ(offsets(&Bag::mode, &Bag::bits, &Bag::include_last_offset, &Bag::output,
                    &Bag::padding_index, &Bag::remapping),
            (Sizes{8, 12, 16, 20, 24, 32, 40}));
  using R = lowbit_reduction_options;
  EXPECT_EQ(offsets(&R::axes, &R::axis_count, &R::input, &R::output, &R::keep_dims),
            (Sizes{8, 16, 24, 36, 48, 56}));
  using A = lowbit_channel_affine_options;
  EXPECT_EQ(offsets(&A::clamp, &A::type, &A::reserved), (Sizes{8, 16, 20, 24}));
  using P = lowbit_plan_info;
  EXPECT_EQ(offsets(&P::output_type, &P::workspace_alignment, &P::workspace_size, &P::output_rank,
                    &P::output_shape, &P::kernel),
            (Sizes{8, 12, 16, 24, 32, 40, 48}));
}

template <typename Struct>
struct Newer {
  Struct known = {.struct_size = sizeof(Newer)};
  uint64_t added[2] = {};
};

size_t threads_with(const lowbit_session_options& options) {
  return get<lowbit_session_info>(lowbit_session_get_info, load(staged_model(), &options).get())
      .threads;
}

lowbit_status load_with(const lowbit_session_options& options) {
  const std::string model = staged_model();
  lowbit_session* session = nullptr;
  const lowbit_status status =
      lowbit_session_load_bytes(model.data(), model.size(), &options, &session);
  lowbit_session_destroy(session);
  return status;
}

TEST(CAbi, AnOlderStructGetsDefaultsForWhatItLacks) {
  lowbit_session_options options = {.struct_size = sizeof options, .threads = 3, .memory_limit = 1};
  EXPECT_EQ(load_with(options), LOWBIT_ERROR_LIMIT_EXCEEDED);
  options.struct_size = offsetof(lowbit_session_options, memory_limit);
  EXPECT_EQ(threads_with(options), 3U);
}

TEST(CAbi, ANewerStructWorksUnlessItSetsAnUnknownField) {
  Newer<lowbit_session_options> options;
  options.known.threads = 3;
  EXPECT_EQ(threads_with(options.known), 3U);
  options.added[1] = uint64_t{1} << 56;
  EXPECT_TRUE(refused(load_with(options.known), "field at byte 79", LOWBIT_ERROR_UNSUPPORTED));
}

TEST(CAbi, EveryStructThatIsReadRefusesUnknownFields) {
  const auto check = []<typename Struct>(Newer<Struct> newer, const auto& call) {
    newer.added[0] = 1;
    EXPECT_TRUE(refused(call(&newer.known), "does not know", LOWBIT_ERROR_UNSUPPORTED));
  };
  const auto owned = floats({1}, {1});
  lowbit_tensor* x = owned.get();
  lowbit_operator* op = nullptr;
  lowbit_named_tensor input = {"x", x};
  lowbit_named_tensor output = {};
  check(Newer<lowbit_quantization>(),
        [&](auto* s) { return lowbit_tensor_set_quantization(x, s); });
  lowbit_executor* executor = nullptr;
  check(Newer<lowbit_executor_options>(),
        [&](auto* s) { return lowbit_executor_create(s, &executor); });
  check(Newer<lowbit_run_options>(), [&](auto* s) {
    return lowbit_session_run(load(staged_model()).get(), &input, 1, &output, 1, s);
  });
  check(Newer<lowbit_convolution_options>(),
        [&](auto* s) { return lowbit_convolution_create(x, x, s, &op); });
  check(Newer<lowbit_matmul_options>(),
        [&](auto* s) { return lowbit_matmul_create(x, x, s, &op); });
  lowbit_embedding_bag* bag = nullptr;
  check(Newer<lowbit_embedding_bag_options>(),
        [&](auto* s) { return lowbit_embedding_bag_create(x, s, &bag); });
  check(Newer<lowbit_reduction_options>(),
        [&](auto* s) { return lowbit_reduction_create(LOWBIT_REDUCE_SUM, s, &op); });
  check(Newer<lowbit_channel_affine_options>(),
        [&](auto* s) { return lowbit_channel_affine_create(x, x, s, &op); });
}

TEST(CAbi, FillsAsMuchOfAStructAsTheCallerHas) {
  const auto tensor = empty(LOWBIT_S16, {5});
  lowbit_tensor_info older = {.struct_size = offsetof(lowbit_tensor_info, rank), .rank = 77};
  ok(lowbit_tensor_get_info(tensor.get(), &older));
  EXPECT_EQ(older.struct_size, offsetof(lowbit_tensor_info, rank));
  EXPECT_EQ(older.type, LOWBIT_S16);
  EXPECT_EQ(older.rank, 77U);

  Newer<lowbit_tensor_info> newer = {.added = {77, 77}};
  ok(lowbit_tensor_get_info(tensor.get(), &newer.known));
  EXPECT_EQ(newer.known.byte_size, 10U);
  EXPECT_EQ(newer.added[0] | newer.added[1], 0U);
}

TEST(CAbi, RefusesASizeThatNoStructHas) {
  const auto tensor = empty(LOWBIT_S16, {5});
  for (const size_t size : {size_t{0}, size_t{4}, sizeof(void*), size_t{20}, size_t{1} << 40}) {
    EXPECT_TRUE(refused(load_with({.struct_size = size}), "options->struct_size is"));
    lowbit_tensor_info info = {.struct_size = size};
    EXPECT_TRUE(refused(lowbit_tensor_get_info(tensor.get(), &info), "info->struct_size is"));
  }
}

}  // namespace
}  // namespace lowbit::test::c
