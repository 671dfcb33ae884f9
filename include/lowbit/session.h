#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lowbit/executor.h"
#include "lowbit/export.h"
#include "lowbit/model_metadata.h"
#include "lowbit/tensor.h"
#include "lowbit/value_info.h"
#include "lowbit/weight_cache.h"

namespace lowbit {

namespace graph {
struct Model;
}

/// One node of the optimised graph, as it runs for given input shapes.
struct NodeReport {
  std::string name;
  std::string op;         ///< The operator, with what was fused into it, such as "Conv+Add+Relu".
  std::string precision;  ///< Such as "int8" or "f32". An "f16" or "bf16" node computes in f32.
  std::string kernel;     ///< The algorithm and back end.
  Shape output_shape;
  double operations = 0;  ///< Arithmetic operations a run; a multiply-add counts as two.
  double seconds = 0;     ///< Median time of a run; set by `Session::profile` only.
};

struct SessionOptions {
  /// The most threads on one node: the caller, and workers that all sessions share. 0 means one for
  /// each physical core that the process may use.
  int threads = 0;
  /// The most bytes that the weights and all runs under way may take; 0 means what the machine or
  /// the process's cgroup has. Feeds, buffers and outputs that were returned do not count.
  size_t memory_limit = 0;
  /// If set, runs the work in place of the shared workers, and `threads` must be 0 or its count.
  std::shared_ptr<Executor> executor = {};
  /// Which of a TFLite model's signatures to load; empty means its main one.
  std::string signature = {};
  /// For the random operators that have no seed of their own. With one, the n-th run of a session
  /// always draws the same numbers. Without, the system supplies it.
  std::optional<uint64_t> seed = {};
  /// A model with overridable initializers needs its bytes after loading. If this keeps them alive
  /// and unchanged, the session holds on to it instead of copying them.
  std::shared_ptr<const void> bytes_owner = {};
  /// If set, a folder that keeps the packed weights of models from files or bytes. Later loads map
  /// them, and so are quick and share their memory; see docs/weight-cache.md.
  std::filesystem::path weight_cache = {};
  /// The most bytes that this user's files in that folder may take; 0 means 32 GiB.
  uint64_t weight_cache_limit = 0;
};

struct RunOptions {
  /// If set, the calling thread asks it before each node and each iteration of a Loop. Once it
  /// returns true, the call throws `ErrorCode::cancelled`. It may also throw an error of its own.
  std::function<bool()> is_cancelled = {};
  /// If set, `run` draws the random numbers of the first run of a session with this seed, and does
  /// not count among this session's runs.
  std::optional<uint64_t> seed = {};
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A model from a file or a `GraphBuilder`, ready to run. Many threads may call one session at
/// once.
class LOWBIT_API Session {
 public:
  explicit Session(const std::filesystem::path& path, const SessionOptions& options = {});
  /// Loads a serialised model; the bytes are not needed once this returns.
  explicit Session(std::span<const std::byte> model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<ValueInfo>& inputs() const noexcept;
  const std::vector<ValueInfo>& outputs() const noexcept;
  /// The constants that a run may replace by feeding them. The first run that feeds a given set of
  /// them loads the model again, with those as inputs.
  const std::vector<ValueInfo>& overridable_initializers() const noexcept;
  const ModelMetadata& metadata() const noexcept;
  int threads() const noexcept;
  const WeightCacheReport& weight_cache() const noexcept;

  /// Runs the model on inputs of any strides. Returns the named outputs in the order asked, or all
  /// of them in the model's order if `output_names` is empty. Nodes that only other outputs need do
  /// not run.
  ///
  /// An output that is named in `buffers` is written there, and that tensor is returned for it; the
  /// others are new. A buffer must have its output's type and shape, be contiguous, and overlap no
  /// feed or other buffer. If this throws, the buffers' contents are unspecified.
  std::vector<Tensor> run(const NamedTensors& feeds,
                          const std::vector<std::string>& output_names = {},
                          const NamedTensors& buffers = {}, const RunOptions& options = {}) const;

  /// The quickest way to run: a tensor for each input and a buffer for each output, in the model's
  /// order. With plain, contiguous inputs of the last run's shapes, it allocates nothing unless the
  /// model has control flow or shapes that depend on data. An optional input may be null.
  void run_into(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs,
                const RunOptions& options = {}) const;
  void run_into(std::initializer_list<const Tensor*> inputs,
                std::initializer_list<const Tensor*> outputs,
                const RunOptions& options = {}) const {
    run_into(std::span(inputs), std::span(outputs), options);
  }

  /// The nodes that would run for these input shapes, in order. An input that is not listed takes
  /// its declared shape, with 1 for each free axis.
  std::vector<NodeReport> describe(const std::map<std::string, Shape>& input_shapes = {},
                                   const RunOptions& options = {}) const;

  /// Runs the model `runs` times and reports each node's time.
  std::vector<NodeReport> profile(const NamedTensors& feeds, int runs = 20,
                                  const RunOptions& options = {}) const;

 private:
  friend class GraphBuilder;
  Session(const std::function<graph::Model()>& take, const SessionOptions& options);

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lowbit
