#include "api/c/handles.h"
#include "api/c/status.h"

using namespace lowbit;
using namespace lowbit::capi;

namespace {

class CallbackExecutor final : public Executor {
 public:
  explicit CallbackExecutor(const lowbit_executor_options& options)
      : options_(options), threads_(thread_count(options.threads)) {
    require(threads_ >= 1, "options->threads is 0, but must be at least 1");
    require(options.run != nullptr, "options->run is null");
  }
  ~CallbackExecutor() override {
    if (options_.release != nullptr) options_.release(options_.context);
  }

  int threads() const noexcept override { return threads_; }
  void run(size_t count, Task task) override {
    options_.run(options_.context, count, task.function, task.context);
  }

 private:
  lowbit_executor_options options_;
  int threads_;
};

}  // namespace

lowbit_status lowbit_executor_create(const lowbit_executor_options* options,
                                     lowbit_executor** executor) {
  // `create` allocates the handle first, so no failure can follow this and release the context.
  return create(__func__, executor, [&] {
    return std::make_shared<CallbackExecutor>(
        read_struct(&non_null(options, "options"), "options"));
  });
}

lowbit_status lowbit_thread_pool_create(size_t threads, lowbit_executor** pool) {
  return create(__func__, pool,
                [&] { return std::make_shared<ThreadPool>(thread_count(threads)); });
}

void lowbit_executor_destroy(lowbit_executor* executor) { delete executor; }
