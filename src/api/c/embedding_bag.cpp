#include "lowbit/embedding_bag.h"

#include "api/c/handles.h"
#include "api/c/operator_options.h"
#include "api/c/status.h"

using namespace lowbit;
using namespace lowbit::capi;

struct lowbit_embedding_bag {
  EmbeddingBag bag;
};

lowbit_status lowbit_embedding_bag_create(const lowbit_tensor* table,
                                          const lowbit_embedding_bag_options* options,
                                          lowbit_embedding_bag** bag) {
  return create(__func__, bag, [&] {
    const lowbit_embedding_bag_options given = read_struct(options, "options");
    EmbeddingBagOptions own = {.bits = given.bits,
                               .include_last_offset = given.include_last_offset != 0,
                               .remapping = optional_tensor(given.remapping)};
    if (given.mode != 0) own.mode = reduce_from(given.mode);
    if (given.output != 0) own.output = dtype_from(given.output, "output");
    if (given.padding_index != nullptr) own.padding_index = *given.padding_index;
    return EmbeddingBag(tensor_of(table, "table"), own);
  });
}

void lowbit_embedding_bag_destroy(lowbit_embedding_bag* bag) { delete bag; }

lowbit_status lowbit_embedding_bag_run(const lowbit_embedding_bag* bag,
                                       const lowbit_tensor* indices, const lowbit_tensor* offsets,
                                       const lowbit_tensor* weights, lowbit_executor* executor,
                                       lowbit_tensor** output) {
  return guarded(__func__, [&] {
    const EmbeddingBag& op = non_null(bag, "bag").bag;
    const Bags bags = {tensor_of(indices, "indices"), optional_tensor(offsets),
                       optional_tensor(weights)};
    if (non_null(output, "output") != nullptr) {
      return op.run(bags, (*output)->tensor, executor_of(executor));
    }
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` does.
    *output = new lowbit_tensor{op(bags, executor_of(executor))};
  });
}

lowbit_status lowbit_pack_embeddings(const lowbit_tensor* table, int32_t bits,
                                     lowbit_executor* executor, lowbit_tensor** packed) {
  return create(__func__, packed, [&] {
    return pack_embeddings(tensor_of(table, "table"), bits, executor_of(executor));
  });
}

lowbit_status lowbit_unpack_embeddings(const lowbit_tensor* packed, int32_t bits,
                                       lowbit_executor* executor, lowbit_tensor** table) {
  return create(__func__, table, [&] {
    return unpack_embeddings(tensor_of(packed, "packed"), bits, executor_of(executor));
  });
}
