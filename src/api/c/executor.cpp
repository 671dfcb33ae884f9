#include "api/c/handles.h"
#include "api/c/status.h"

using namespace lowbit;
using namespace lowbit::capi;

lowbit_status lowbit_thread_pool_create(size_t threads, lowbit_executor** pool) {
  return create(__func__, pool,
                [&] { return std::make_unique<ThreadPool>(thread_count(threads)); });
}

void lowbit_executor_destroy(lowbit_executor* executor) { delete executor; }
