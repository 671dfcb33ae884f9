// The C API, in C99. docs/c-api.md describes it. These rules hold throughout:
//
// - A function that fails returns a status other than LOWBIT_OK, and leaves its message in
//   lowbit_last_error(). The handle that it would have made is set to NULL.
// - A struct that begins with `struct_size` may grow in later releases. Zero it, and set that field
//   to its sizeof. Zero is every field's default, and NULL options mean all defaults.
// - Arguments are not needed once a call returns, but for the memory of lowbit_tensor_wrap and an
//   executor's context. Handles may be destroyed in any order, and destroying NULL does nothing.
// - Pointers that a `get` function gives are valid until their handle is changed or destroyed.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lowbit/export.h"

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

// ---- Statuses ----

typedef int32_t lowbit_status;
enum {
  LOWBIT_OK = 0,
  LOWBIT_ERROR_INVALID_ARGUMENT = 1,  ///< A pointer, an option or a tensor does not suit the call.
  LOWBIT_ERROR_INVALID_MODEL = 2,     ///< The model is damaged or breaks its format's rules.
  LOWBIT_ERROR_UNSUPPORTED = 3,       ///< Valid, but this release does not implement it.
  LOWBIT_ERROR_IO = 4,                ///< A file could not be read.
  LOWBIT_ERROR_LIMIT_EXCEEDED = 5,    ///< A size overflows, or memory or another limit ran out.
  LOWBIT_ERROR_CANCELLED = 6,         ///< The caller stopped the run.
  LOWBIT_ERROR_INTERNAL = 7           ///< A fault in lowbit, or an exception from a callback.
};

/// The message of this thread's latest failure, which the next one overwrites; "" before the first.
LOWBIT_API const char* lowbit_last_error(void);

/// The library's release, such as "0.1.0".
LOWBIT_API const char* lowbit_version(void);

// ---- Threads ----

/// Where work runs. Wherever a function asks for one, NULL means the calling thread.
typedef struct lowbit_executor lowbit_executor;

typedef void (*lowbit_task)(const void* task_context, size_t index, int thread);

/// An executor that runs work on the program's own threads.
typedef struct lowbit_executor_options {
  size_t struct_size;
  size_t threads;  ///< The most tasks of one `run` that can be under way at once; at least 1.
  /// Calls `task(task_context, index, thread)` once for each index below `count`, in any order, and
  /// returns when all have finished. `thread` is below `threads`, and differs between overlapping
  /// tasks of one `run`. Threads that share a session or the executor call this at the same time.
  void (*run)(void* context, size_t count, lowbit_task task, const void* task_context);
  void* context;  ///< Must last until the executor and all sessions that use it are destroyed.
  /// If set, it is called then. It is not called if the executor could not be made.
  void (*release)(void* context);
} lowbit_executor_options;

/// A pool with workers of its own. `threads` counts the caller; 0 means one for each physical core
/// that the process may use.
LOWBIT_API lowbit_status lowbit_thread_pool_create(size_t threads, lowbit_executor** pool);
LOWBIT_API lowbit_status lowbit_executor_create(const lowbit_executor_options* options,
                                                lowbit_executor** executor);
LOWBIT_API void lowbit_executor_destroy(lowbit_executor* executor);

// ---- Tensors ----

/// Element types, numbered as in ONNX. Those of 4 and 2 bits fill each byte from its lowest bits.
typedef int32_t lowbit_type;
enum {
  LOWBIT_F32 = 1,
  LOWBIT_U8 = 2,
  LOWBIT_S8 = 3,
  LOWBIT_U16 = 4,
  LOWBIT_S16 = 5,
  LOWBIT_S32 = 6,
  LOWBIT_S64 = 7,
  LOWBIT_BOOL = 9,
  LOWBIT_F16 = 10,
  LOWBIT_F64 = 11,
  LOWBIT_U32 = 12,
  LOWBIT_U64 = 13,
  LOWBIT_BF16 = 16,
  LOWBIT_F8E4M3FN = 17,
  LOWBIT_F8E4M3FNUZ = 18,
  LOWBIT_F8E5M2 = 19,
  LOWBIT_F8E5M2FNUZ = 20,
  LOWBIT_U4 = 21,
  LOWBIT_S4 = 22,
  LOWBIT_F4E2M1 = 23,
  LOWBIT_F8E8M0 = 24,
  LOWBIT_U2 = 25,
  LOWBIT_S2 = 26
};

typedef struct lowbit_tensor lowbit_tensor;

typedef struct lowbit_tensor_info {
  size_t struct_size;
  void* data;  ///< The first element.
  lowbit_type type;
  int32_t is_contiguous;  ///< Whether the elements are row-major without gaps.
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;  ///< In elements.
  size_t element_count;
  size_t byte_size;     ///< Of the elements, when stored without gaps.
  int32_t is_sequence;  ///< It has items, and no elements of its own.
  int32_t is_none;      ///< It is an optional output that holds nothing.
  size_t item_count;
} lowbit_tensor_info;

typedef int32_t lowbit_granularity;
enum {
  LOWBIT_NOT_QUANTIZED = 0,
  LOWBIT_PER_TENSOR = 1,
  LOWBIT_PER_CHANNEL = 2,  ///< A scale for each index along `axis`.
  /// A scale for each run of `block_size` elements along `axis`. They are laid out like the tensor,
  /// row-major, with that axis shortened to its number of blocks.
  LOWBIT_PER_BLOCK = 3
};

/// What a tensor's integers stand for: `real = (element - zero_point) * scale`.
typedef struct lowbit_quantization {
  size_t struct_size;
  lowbit_granularity granularity;
  int32_t axis;
  int64_t block_size;
  size_t count;  ///< Of scales, and of zero points.
  const double* scales;
  const int64_t* zero_points;  ///< NULL means all 0.
} lowbit_quantization;

/// A new row-major tensor with unspecified contents.
LOWBIT_API lowbit_status lowbit_tensor_create(lowbit_type type, const int64_t* shape, size_t rank,
                                              lowbit_tensor** tensor);
/// A view of the caller's memory, which must last while the view is used. `strides` count elements,
/// and may be zero or negative; NULL means row-major.
LOWBIT_API lowbit_status lowbit_tensor_wrap(void* data, lowbit_type type, const int64_t* shape,
                                            const int64_t* strides, size_t rank,
                                            lowbit_tensor** tensor);
LOWBIT_API void lowbit_tensor_destroy(lowbit_tensor* tensor);

/// A list of tensors of `type`, for a model's input that is a sequence. It shares their elements.
LOWBIT_API lowbit_status lowbit_sequence_create(lowbit_type type, lowbit_tensor* const* items,
                                                size_t count, lowbit_tensor** sequence);
/// A new handle to one of the items.
LOWBIT_API lowbit_status lowbit_sequence_item(const lowbit_tensor* sequence, size_t index,
                                              lowbit_tensor** item);

LOWBIT_API lowbit_status lowbit_tensor_get_info(const lowbit_tensor* tensor,
                                                lowbit_tensor_info* info);
LOWBIT_API lowbit_status lowbit_tensor_get_quantization(const lowbit_tensor* tensor,
                                                        lowbit_quantization* quantization);
/// Replaces the parameters, or with NULL removes them. The stored integers stay as they are.
LOWBIT_API lowbit_status lowbit_tensor_set_quantization(lowbit_tensor* tensor,
                                                        const lowbit_quantization* quantization);

// These fill `output`, which has the input's shape and gives the type and the parameters.
LOWBIT_API lowbit_status lowbit_quantize(const lowbit_tensor* input, lowbit_tensor* output,
                                         lowbit_executor* executor);
LOWBIT_API lowbit_status lowbit_dequantize(const lowbit_tensor* input, lowbit_tensor* output,
                                           lowbit_executor* executor);
LOWBIT_API lowbit_status lowbit_requantize(const lowbit_tensor* input, lowbit_tensor* output,
                                           lowbit_executor* executor);

// ---- Sessions ----

/// An ONNX or TFLite model, optimised and ready to run. Many threads may run one session at once.
typedef struct lowbit_session lowbit_session;

typedef struct lowbit_session_options {
  size_t struct_size;
  /// The most threads on one node: the caller, and workers that all sessions share. 0 means one for
  /// each physical core that the process may use.
  size_t threads;
  /// The most bytes that the weights and all runs under way may take; 0 means what the machine or
  /// the process's cgroup has.
  size_t memory_limit;
  /// If set, runs the work in place of the shared workers, and `threads` must be 0 or its count.
  lowbit_executor* executor;
  /// Which of a TFLite model's signatures to load; NULL means its main one.
  const char* signature;
  const uint64_t* seed;  ///< For random operators that have none; NULL means one from the system.
  /// A folder that keeps packed weights, so that later loads are quick and share them; or NULL.
  const char* weight_cache;
  uint64_t weight_cache_limit;  ///< The most bytes of this user's files there; 0 means 32 GiB.
} lowbit_session_options;

/// What a load did with its `weight_cache`.
enum {
  LOWBIT_WEIGHT_CACHE_OFF = 0,
  LOWBIT_WEIGHT_CACHE_FOUND = 1,    ///< The packed weights were there, and are mapped.
  LOWBIT_WEIGHT_CACHE_WRITTEN = 2,  ///< They are there now, and are mapped.
  LOWBIT_WEIGHT_CACHE_UNUSED = 3    ///< The folder could not serve, and the model does without.
};

typedef struct lowbit_weight_cache_info {
  size_t struct_size;
  int32_t outcome;
  int32_t reserved;
  const char* file;     ///< The one that is mapped, or "".
  const char* problem;  ///< Why the folder is unused, or "".
} lowbit_weight_cache_info;

typedef struct lowbit_session_info {
  size_t struct_size;
  size_t input_count;
  size_t output_count;
  size_t threads;
  size_t overridable_initializer_count;
} lowbit_session_info;

/// An input or output, as the model declares it.
typedef struct lowbit_value_info {
  size_t struct_size;
  const char* name;
  lowbit_type type;
  int32_t has_shape;  ///< 0 if the model does not state the rank.
  size_t rank;
  const int64_t* shape;           ///< Negative for a free axis.
  const char* const* axis_names;  ///< "" for an axis without a name.
  /// Its integers stand for `(element - zero_point) * scale`. Both are 0 if it has no scale.
  float scale;
  int32_t zero_point;
  int32_t is_sequence;  ///< It is a list of tensors of that type and shape.
  int32_t is_optional;  ///< It may hold nothing. Such an input need not be given.
} lowbit_value_info;

typedef struct lowbit_named_tensor {
  const char* name;  ///< NULL means the model's input or output at this position.
  lowbit_tensor* tensor;
} lowbit_named_tensor;

typedef struct lowbit_run_options {
  size_t struct_size;
  /// If set, the calling thread asks it before each node and each iteration of a Loop. Once it
  /// returns non-zero, the run ends with LOWBIT_ERROR_CANCELLED.
  int (*is_cancelled)(void* context);
  void* context;
  /// If set, the run draws the random numbers of the first run of a session with this seed.
  const uint64_t* seed;
} lowbit_run_options;

LOWBIT_API lowbit_status lowbit_session_load(const char* path,
                                             const lowbit_session_options* options,
                                             lowbit_session** session);
LOWBIT_API lowbit_status lowbit_session_load_bytes(const void* model, size_t size,
                                                   const lowbit_session_options* options,
                                                   lowbit_session** session);
LOWBIT_API void lowbit_session_destroy(lowbit_session* session);

LOWBIT_API lowbit_status lowbit_session_get_info(const lowbit_session* session,
                                                 lowbit_session_info* info);
LOWBIT_API lowbit_status lowbit_session_get_weight_cache(const lowbit_session* session,
                                                         lowbit_weight_cache_info* info);
LOWBIT_API lowbit_status lowbit_session_get_input(const lowbit_session* session, size_t index,
                                                  lowbit_value_info* info);
LOWBIT_API lowbit_status lowbit_session_get_output(const lowbit_session* session, size_t index,
                                                   lowbit_value_info* info);
/// A constant of the model that a run may replace, by giving it as an input.
LOWBIT_API lowbit_status lowbit_session_get_overridable_initializer(const lowbit_session* session,
                                                                    size_t index,
                                                                    lowbit_value_info* info);

/// Runs the nodes that `outputs` need. An output whose `tensor` is NULL gets a new one, which the
/// caller destroys. Any other is a buffer to fill: it must have the output's type and shape, be
/// contiguous, and overlap no input or other buffer. After a failure `outputs` is unchanged, but
/// buffers' contents are not specified.
LOWBIT_API lowbit_status lowbit_session_run(const lowbit_session* session,
                                            const lowbit_named_tensor* inputs, size_t input_count,
                                            lowbit_named_tensor* outputs, size_t output_count,
                                            const lowbit_run_options* options);
/// The quickest way to run: a tensor for each input and a buffer for each output, in the model's
/// order. With plain, contiguous inputs of the last run's shapes, and up to 16 of each, it
/// allocates nothing unless the model has control flow or shapes that depend on data.
LOWBIT_API lowbit_status lowbit_session_run_into(const lowbit_session* session,
                                                 lowbit_tensor* const* inputs, size_t input_count,
                                                 lowbit_tensor* const* outputs, size_t output_count,
                                                 const lowbit_run_options* options);

// ---- Language models ----
// docs/language-models.md describes them. Threads may share a model. A context or a generator
// serves one thread at a time, and keeps what it was made from alive.

typedef struct lowbit_language_model lowbit_language_model;
/// A sequence of tokens with its key-value cache.
typedef struct lowbit_context lowbit_context;
typedef struct lowbit_generator lowbit_generator;
typedef int32_t lowbit_token;

typedef struct lowbit_language_model_options {
  size_t struct_size;
  /// These three are as for a session. The memory limit includes the contexts' caches.
  size_t threads;
  size_t memory_limit;
  lowbit_executor* executor;
  size_t context_length;   ///< The most tokens of a context; 0 means the model's own limit.
  lowbit_type cache_type;  ///< LOWBIT_F16, which is the default, or LOWBIT_S8.
  int32_t reserved;
  const char* weight_cache;  ///< These two are as for a session too.
  uint64_t weight_cache_limit;
} lowbit_language_model_options;

typedef struct lowbit_language_model_info {
  size_t struct_size;
  size_t vocabulary_size;
  size_t context_length;
  size_t cache_bytes_per_token;
  size_t threads;
} lowbit_language_model_info;

/// Loads a GGUF file, or an ONNX export of a decoder.
LOWBIT_API lowbit_status lowbit_language_model_load(const char* path,
                                                    const lowbit_language_model_options* options,
                                                    lowbit_language_model** model);
LOWBIT_API void lowbit_language_model_destroy(lowbit_language_model* model);
LOWBIT_API lowbit_status lowbit_language_model_get_info(const lowbit_language_model* model,
                                                        lowbit_language_model_info* info);
LOWBIT_API lowbit_status lowbit_language_model_get_weight_cache(const lowbit_language_model* model,
                                                                lowbit_weight_cache_info* info);

LOWBIT_API lowbit_status lowbit_context_create(const lowbit_language_model* model,
                                               lowbit_context** context);
/// The copy shares the cache until either writes to it.
LOWBIT_API lowbit_status lowbit_context_copy(const lowbit_context* context, lowbit_context** copy);
LOWBIT_API void lowbit_context_destroy(lowbit_context* context);
/// Keeps the first `length` tokens.
LOWBIT_API lowbit_status lowbit_context_rewind(lowbit_context* context, size_t length);
/// Sets `length`, and writes as many of the tokens as fit in `capacity`.
LOWBIT_API lowbit_status lowbit_context_get_tokens(const lowbit_context* context,
                                                   lowbit_token* tokens, size_t capacity,
                                                   size_t* length);

typedef struct lowbit_feed {
  lowbit_context* context;
  const lowbit_token* tokens;
  size_t token_count;     ///< At least 1.
  lowbit_tensor* logits;  ///< Gets a new f32 tensor, which the caller destroys.
} lowbit_feed;

/// Appends tokens to one context, or to several of one model in the same steps. The logits are
/// [vocabulary] for the last token, or [tokens, vocabulary] if `every` is not 0. After a failure
/// `feeds` and the contexts are as they were.
LOWBIT_API lowbit_status lowbit_context_feed(lowbit_feed* feeds, size_t feed_count, int32_t every,
                                             const lowbit_run_options* options);

/// The options apply in this order, and zero turns each off.
typedef struct lowbit_sampling {
  size_t struct_size;
  double repetition_penalty;
  size_t repetition_window;  ///< How many of the latest tokens count for that; 0 means all.
  double temperature;        ///< 0 chooses the likeliest token.
  size_t top_k;
  double top_p;
  double min_p;
  uint64_t seed;
} lowbit_sampling;

/// Chooses the token to follow `history`. The random number depends only on the seed and the
/// history's length.
LOWBIT_API lowbit_status lowbit_sample(const float* logits, size_t logit_count,
                                       const lowbit_token* history, size_t history_length,
                                       const lowbit_sampling* sampling, lowbit_token* token);

typedef struct lowbit_generation_options {
  size_t struct_size;
  const lowbit_sampling* sampling;
  size_t max_tokens;                ///< 0 means until the context is full.
  const lowbit_token* stop_tokens;  ///< Each ends the text, and is not a part of it.
  size_t stop_token_count;
  /// If set, it makes the guesses, which otherwise come from the text so far.
  const lowbit_language_model* draft;
  int32_t no_speculation;
  int32_t reserved;
} lowbit_generation_options;

typedef int32_t lowbit_ending;
enum {
  LOWBIT_NOT_ENDED = 0,
  LOWBIT_ENDED_BY_STOP_TOKEN = 1,
  LOWBIT_ENDED_BY_MAX_TOKENS = 2,
  LOWBIT_ENDED_BY_FULL_CONTEXT = 3
};

/// The tokens of one step. There may be none, if the text ends.
typedef struct lowbit_generated {
  size_t struct_size;
  const lowbit_token* tokens;  ///< Valid until the generator's next step.
  size_t token_count;
  lowbit_ending ending;  ///< Whether these were the last.
  int32_t reserved;
} lowbit_generated;

/// The generator's first step appends the prompt, of one token or more, to the context. Between
/// steps the context holds it and all generated tokens but perhaps the last, and must not be
/// changed.
LOWBIT_API lowbit_status lowbit_generator_create(lowbit_context* context,
                                                 const lowbit_token* prompt, size_t prompt_length,
                                                 const lowbit_generation_options* options,
                                                 lowbit_generator** generator);
LOWBIT_API lowbit_status lowbit_generator_next(lowbit_generator* generator,
                                               const lowbit_run_options* options,
                                               lowbit_generated* generated);
LOWBIT_API void lowbit_generator_destroy(lowbit_generator* generator);

// ---- Operators ----
// docs/operator-api.md gives their types, layouts and options. A list in the options is a pointer
// and a count; both are zero for its default.

/// An operator with its weights packed. It is immutable, so threads may share it.
typedef struct lowbit_operator lowbit_operator;

/// The elements of an operator's input or output. All zero means f32. Only u8 and s8 need a scale.
typedef struct lowbit_encoding {
  lowbit_type type;
  float scale;
  int32_t zero_point;
} lowbit_encoding;

/// The bounds of an output in real units. `{0, INFINITY}` is a ReLU.
typedef struct lowbit_range {
  float min;
  float max;
} lowbit_range;

/// The axes of a convolution's weights: G groups, K output and C input channels, an R x S kernel.
typedef int32_t lowbit_weight_layout;
enum {
  LOWBIT_LAYOUT_KRSC = 0,   ///< [K][R][S][C/G]
  LOWBIT_LAYOUT_KCRS = 1,   ///< [K][C/G][R][S], as in ONNX and PyTorch
  LOWBIT_LAYOUT_GKRSC = 2,  ///< [G][K/G][R][S][C/G]
  LOWBIT_LAYOUT_GRSCK = 3   ///< [G][R][S][C/G][K/G]
};

typedef struct lowbit_convolution_options {
  size_t struct_size;
  int64_t groups;  ///< 0 means 1.
  lowbit_encoding input;
  lowbit_encoding output;
  const lowbit_range* clamp;
  lowbit_weight_layout layout;
  int32_t plain_sums;  ///< For s32 output: `sum(x * w)` with no zero point subtracted.
  /// For 8-bit weights without parameters: one value, one a group, or one an output channel.
  const float* weight_scales;
  size_t weight_scale_count;
  const int32_t* weight_zero_points;
  size_t weight_zero_point_count;
  const int64_t* strides;  ///< One for each spatial axis.
  size_t stride_count;
  const int64_t* dilations;  ///< Likewise.
  size_t dilation_count;
  const int64_t* padding;  ///< All beginnings, then all ends.
  size_t padding_count;
} lowbit_convolution_options;

/// Those without a comment mean the same as in `lowbit_convolution_options`.
typedef struct lowbit_matmul_options {
  size_t struct_size;
  int64_t groups;
  lowbit_encoding input;
  lowbit_encoding output;
  const lowbit_range* clamp;
  int32_t transposed;  ///< The weights are [N][K/G], and not [K/G][N].
  int32_t plain_sums;
  const float* weight_scales;
  size_t weight_scale_count;
  const int32_t* weight_zero_points;
  size_t weight_zero_point_count;
  /// For float input and integer weights: the input stays in float, and is not quantized as it
  /// runs.
  int32_t keep_float_input;
  /// For 8-bit input: each call takes a quantized tensor, and uses its scale and zero point, of
  /// which each row may have its own. `input` then needs only its type.
  int32_t input_scale_per_call;
} lowbit_matmul_options;

typedef int32_t lowbit_reduce;
enum {
  LOWBIT_REDUCE_SUM = 1,
  LOWBIT_REDUCE_MEAN = 2,
  LOWBIT_REDUCE_MIN = 3,
  LOWBIT_REDUCE_MAX = 4
};

typedef struct lowbit_reduction_options {
  size_t struct_size;
  const int64_t* axes;  ///< The default is all.
  size_t axis_count;
  lowbit_encoding input;
  lowbit_encoding output;  ///< All zero means the input's.
  int64_t keep_dims;       ///< Whether each reduced axis stays, with size 1.
} lowbit_reduction_options;

typedef struct lowbit_channel_affine_options {
  size_t struct_size;
  const lowbit_range* clamp;
  lowbit_type type;  ///< Of the input and the output: f32, the default, or f16.
  int32_t reserved;  ///< Must be 0.
} lowbit_channel_affine_options;

/// A convolution of channels-last input, [batch, spatial..., C]. `bias` may be NULL.
LOWBIT_API lowbit_status lowbit_convolution_create(const lowbit_tensor* weights,
                                                   const lowbit_tensor* bias,
                                                   const lowbit_convolution_options* options,
                                                   lowbit_operator** op);
/// The product of an input [..., K] and the weights, which gives [..., N]. `bias` may be NULL.
LOWBIT_API lowbit_status lowbit_matmul_create(const lowbit_tensor* weights,
                                              const lowbit_tensor* bias,
                                              const lowbit_matmul_options* options,
                                              lowbit_operator** op);
LOWBIT_API lowbit_status lowbit_reduction_create(lowbit_reduce function,
                                                 const lowbit_reduction_options* options,
                                                 lowbit_operator** op);
/// `y[..., c] = clamp(x[..., c] * scale[c] + bias[c])`.
LOWBIT_API lowbit_status lowbit_channel_affine_create(const lowbit_tensor* scale,
                                                      const lowbit_tensor* bias,
                                                      const lowbit_channel_affine_options* options,
                                                      lowbit_operator** op);
LOWBIT_API void lowbit_operator_destroy(lowbit_operator* op);

/// Plans, allocates and runs. `input` may have any strides. An 8-bit output is quantized.
LOWBIT_API lowbit_status lowbit_operator_run(const lowbit_operator* op, const lowbit_tensor* input,
                                             lowbit_executor* executor, lowbit_tensor** output);
/// Exactly the weights that a convolution or a product packed.
LOWBIT_API lowbit_status lowbit_operator_unpack(const lowbit_operator* op, lowbit_tensor** weights);
/// Runs a channel affine with no plan or allocation, on rows that may have gaps between them.
/// `output` may be `input`.
LOWBIT_API lowbit_status lowbit_channel_affine_run(const lowbit_operator* op,
                                                   const lowbit_tensor* input,
                                                   lowbit_tensor* output,
                                                   lowbit_executor* executor);

// ---- Embedding bags ----

/// Combines the rows of a table that each bag of indices names. Threads may share it.
typedef struct lowbit_embedding_bag lowbit_embedding_bag;

typedef struct lowbit_embedding_bag_options {
  size_t struct_size;
  lowbit_reduce mode;  ///< The sum, which is the default, the mean or the maximum.
  int32_t bits;  ///< For a u8 table: its rows are those of lowbit_pack_embeddings with 8, 4 or 2.
  int32_t include_last_offset;   ///< The offsets end with one more, where the last bag ends.
  lowbit_type output;            ///< f32, the default, or f16.
  const int64_t* padding_index;  ///< If set, an index that is left out.
  /// For a pruned table: an s32 or s64 vector with the row of each index, or -1 for a row of zeros.
  const lowbit_tensor* remapping;
} lowbit_embedding_bag_options;

/// `table` is a matrix of f32 or f16, or of fused rows in u8. It and the remapping are read in
/// place, so wrapped memory must last as long as the bag.
LOWBIT_API lowbit_status lowbit_embedding_bag_create(const lowbit_tensor* table,
                                                     const lowbit_embedding_bag_options* options,
                                                     lowbit_embedding_bag** bag);
LOWBIT_API void lowbit_embedding_bag_destroy(lowbit_embedding_bag* bag);
/// `indices` and `offsets` are s32 or s64 vectors. If `offsets` is NULL, the last axis of the
/// indices holds each bag. `weights` are NULL, or factors in the shape of the indices. If `*output`
/// is NULL it gets a new tensor, which the caller destroys. Any other is a buffer to fill.
LOWBIT_API lowbit_status lowbit_embedding_bag_run(
    const lowbit_embedding_bag* bag, const lowbit_tensor* indices, const lowbit_tensor* offsets,
    const lowbit_tensor* weights, lowbit_executor* executor, lowbit_tensor** output);
/// Between a float matrix and FBGEMM's fused rows of 8, 4 or 2 bits, in u8.
LOWBIT_API lowbit_status lowbit_pack_embeddings(const lowbit_tensor* table, int32_t bits,
                                                lowbit_executor* executor, lowbit_tensor** packed);
LOWBIT_API lowbit_status lowbit_unpack_embeddings(const lowbit_tensor* packed, int32_t bits,
                                                  lowbit_executor* executor, lowbit_tensor** table);

// ---- Plans ----

/// An operator bound to one input shape. Threads may share it.
typedef struct lowbit_plan lowbit_plan;

typedef struct lowbit_plan_info {
  size_t struct_size;
  lowbit_type output_type;
  uint32_t workspace_alignment;
  size_t workspace_size;  ///< In bytes, for the executor that was asked about.
  size_t output_rank;
  const int64_t* output_shape;
  const char* kernel;  ///< The algorithm and back end.
} lowbit_plan_info;

LOWBIT_API lowbit_status lowbit_plan_create(const lowbit_operator* op, const int64_t* input_shape,
                                            size_t rank, lowbit_plan** plan);
LOWBIT_API void lowbit_plan_destroy(lowbit_plan* plan);
LOWBIT_API lowbit_status lowbit_plan_get_info(const lowbit_plan* plan,
                                              const lowbit_executor* executor,
                                              lowbit_plan_info* info);
/// Each tensor's last axis must be contiguous. Its rows may have gaps, which stay untouched. With a
/// `workspace_size` of 0, the library uses a workspace of its own, and keeps it for later runs.
LOWBIT_API lowbit_status lowbit_plan_run(const lowbit_plan* plan, const lowbit_tensor* input,
                                         lowbit_tensor* output, void* workspace,
                                         size_t workspace_size, lowbit_executor* executor);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)

#include "lowbit/lowbit_builder.h"
