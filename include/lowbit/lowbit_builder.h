// The graph builder of the C API, which lowbit.h includes. docs/builder.md describes it, and
// graph_builder.h each operator.
//
// An operator's function takes the builder, the operands, the options, and where to put the
// results. After a failure the builder is still usable, and the results are not written. A builder
// serves one thread at a time.
#pragma once

#include "lowbit/lowbit.h"

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

typedef struct lowbit_builder lowbit_builder;
/// A tensor in one builder's graph. It needs no destroying. 0 is an operand that is left out.
typedef uint64_t lowbit_value;

LOWBIT_API lowbit_status lowbit_builder_create(lowbit_builder** builder);
LOWBIT_API void lowbit_builder_destroy(lowbit_builder* builder);
/// Optimises the graph and packs its weights. Once that has begun, the builder is used up.
LOWBIT_API lowbit_status lowbit_builder_build(lowbit_builder* builder,
                                              const lowbit_session_options* options,
                                              lowbit_session** session);

// ---- Inputs, constants and outputs ----

/// `info` needs a name and a type. It has a shape if `has_shape` or `rank` is not 0, and is
/// quantized if `scale` is not. `axis_names` may be NULL.
LOWBIT_API lowbit_status lowbit_builder_input(lowbit_builder* builder,
                                              const lowbit_value_info* info, lowbit_value* value);

typedef int32_t lowbit_ownership;
enum {
  LOWBIT_COPY = 0,
  /// The elements are used in place. They must not change while the builder or its session lives.
  /// Wrapped memory must last as long; the tensor's handle need not.
  LOWBIT_BORROW = 1
};

LOWBIT_API lowbit_status lowbit_builder_constant(lowbit_builder* builder,
                                                 const lowbit_tensor* tensor,
                                                 lowbit_ownership ownership, lowbit_value* value);
LOWBIT_API lowbit_status lowbit_builder_scalar(lowbit_builder* builder, double number,
                                               lowbit_type type, lowbit_value* value);
LOWBIT_API lowbit_status lowbit_builder_output(lowbit_builder* builder, const char* name,
                                               lowbit_value value);
/// The shape is valid until this function's next call. There are no names.
LOWBIT_API lowbit_status lowbit_builder_get_value(lowbit_builder* builder, lowbit_value value,
                                                  lowbit_value_info* info);
/// Names the operator that gave `value`, for reports and for errors in a run.
LOWBIT_API lowbit_status lowbit_builder_set_name(lowbit_builder* builder, lowbit_value value,
                                                 const char* name);

// ---- Options that several operators share ----

/// What follows an operator: a clamp in real units, and then quantization.
typedef struct lowbit_result_options {
  size_t struct_size;
  const lowbit_range* clamp;
  /// If NULL, the result has the first input's type, or is f32 if that input is quantized.
  const lowbit_encoding* encoding;
} lowbit_result_options;

/// How a convolution or a pool slides over the spatial axes of a channels-last image.
typedef struct lowbit_window_options {
  size_t struct_size;
  const int64_t* strides;  ///< One for each spatial axis.
  size_t stride_count;
  const int64_t* dilations;  ///< Likewise.
  size_t dilation_count;
  const int64_t* padding;  ///< All beginnings, then all ends.
  size_t padding_count;
  int64_t same_padding;  ///< In place of `padding`, TensorFlow's SAME.
} lowbit_window_options;

// ---- Types and quantization ----

LOWBIT_API lowbit_status lowbit_builder_quantize(lowbit_builder* builder, lowbit_value x,
                                                 const lowbit_encoding* encoding, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_dequantize(lowbit_builder* builder, lowbit_value x,
                                                   lowbit_value* y);
/// The same integers as a quantized value or, with NULL, as plain ones.
LOWBIT_API lowbit_status lowbit_builder_with_encoding(lowbit_builder* builder, lowbit_value x,
                                                      const lowbit_encoding* encoding,
                                                      lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_cast(lowbit_builder* builder, lowbit_value x,
                                             lowbit_type type, lowbit_value* y);

// ---- Elementwise functions ----

// clang-format off
typedef int32_t lowbit_unary;
enum {
  LOWBIT_UNARY_ABS = 1, LOWBIT_UNARY_NEGATE, LOWBIT_UNARY_SIGN, LOWBIT_UNARY_ROUND,
  LOWBIT_UNARY_FLOOR, LOWBIT_UNARY_CEIL, LOWBIT_UNARY_RECIPROCAL, LOWBIT_UNARY_SQUARE,
  LOWBIT_UNARY_SQRT, LOWBIT_UNARY_RECIPROCAL_SQRT, LOWBIT_UNARY_CUBE_ROOT, LOWBIT_UNARY_EXP,
  LOWBIT_UNARY_LOG, LOWBIT_UNARY_ERF, LOWBIT_UNARY_SIN, LOWBIT_UNARY_COS, LOWBIT_UNARY_TANH,
  LOWBIT_UNARY_SIGMOID, LOWBIT_UNARY_SILU, LOWBIT_UNARY_GELU, LOWBIT_UNARY_GELU_TANH,
  LOWBIT_UNARY_HARD_SIGMOID, LOWBIT_UNARY_HARD_SWISH, LOWBIT_UNARY_RELU, LOWBIT_UNARY_LEAKY_RELU,
  LOWBIT_UNARY_ELU, LOWBIT_UNARY_SOFTPLUS, LOWBIT_UNARY_MISH, LOWBIT_UNARY_BITWISE_NOT
};

typedef int32_t lowbit_binary;
enum {
  LOWBIT_BINARY_ADD = 1, LOWBIT_BINARY_SUBTRACT, LOWBIT_BINARY_MULTIPLY, LOWBIT_BINARY_DIVIDE,
  LOWBIT_BINARY_MINIMUM, LOWBIT_BINARY_MAXIMUM, LOWBIT_BINARY_POWER,
  LOWBIT_BINARY_SQUARED_DIFFERENCE, LOWBIT_BINARY_PRELU, LOWBIT_BINARY_REMAINDER,
  LOWBIT_BINARY_COPY_SIGN, LOWBIT_BINARY_ATAN2, LOWBIT_BINARY_BITWISE_AND, LOWBIT_BINARY_BITWISE_OR,
  LOWBIT_BINARY_BITWISE_XOR, LOWBIT_BINARY_SHIFT_LEFT, LOWBIT_BINARY_SHIFT_RIGHT,
  LOWBIT_BINARY_EQUAL, LOWBIT_BINARY_LESS, LOWBIT_BINARY_LESS_OR_EQUAL, LOWBIT_BINARY_GREATER,
  LOWBIT_BINARY_GREATER_OR_EQUAL
};
// clang-format on

typedef struct lowbit_unary_options {
  size_t struct_size;
  const float* alpha;  ///< For leaky ReLU and ELU, where NULL means 0.01 and 1.
  const lowbit_result_options* result;
} lowbit_unary_options;

LOWBIT_API lowbit_status lowbit_builder_unary(lowbit_builder* builder, lowbit_unary function,
                                              lowbit_value x, const lowbit_unary_options* options,
                                              lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_binary(lowbit_builder* builder, lowbit_binary function,
                                               lowbit_value a, lowbit_value b,
                                               const lowbit_result_options* options,
                                               lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_clamp(lowbit_builder* builder, lowbit_value x,
                                              const lowbit_result_options* options,
                                              lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_where(lowbit_builder* builder, lowbit_value condition,
                                              lowbit_value if_true, lowbit_value if_false,
                                              lowbit_value* y);

// ---- Products ----

typedef struct lowbit_product_options {
  size_t struct_size;
  lowbit_value bias;
  const lowbit_result_options* result;
  int32_t transposed;        ///< The last two axes of `b` are swapped.
  int32_t keep_float_input;  ///< As in `lowbit_matmul_options`.
} lowbit_product_options;

typedef struct lowbit_conv_options {
  size_t struct_size;
  lowbit_value bias;
  int64_t groups;  ///< 0 means 1.
  const lowbit_window_options* window;
  const lowbit_result_options* result;
  lowbit_weight_layout layout;
  int32_t reserved;
} lowbit_conv_options;

typedef struct lowbit_transposed_conv_options {
  size_t struct_size;
  lowbit_value bias;
  int64_t groups;  ///< 0 means 1.
  const lowbit_window_options* window;
  const lowbit_result_options* result;
  const int64_t* output_padding;
  size_t output_padding_count;
  int64_t inputs_first;  ///< The weights are [C][K/G][R][S], and not [K][R][S][C/G].
} lowbit_transposed_conv_options;

LOWBIT_API lowbit_status lowbit_builder_matmul(lowbit_builder* builder, lowbit_value a,
                                               lowbit_value b,
                                               const lowbit_product_options* options,
                                               lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_einsum(lowbit_builder* builder, const char* equation,
                                               const lowbit_value* operands, size_t count,
                                               lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_convolution(lowbit_builder* builder, lowbit_value x,
                                                    lowbit_value weights,
                                                    const lowbit_conv_options* options,
                                                    lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_transposed_convolution(
    lowbit_builder* builder, lowbit_value x, lowbit_value weights,
    const lowbit_transposed_conv_options* options, lowbit_value* y);

// ---- Images ----

typedef int32_t lowbit_pool;
enum { LOWBIT_POOL_MAX = 1, LOWBIT_POOL_AVERAGE = 2, LOWBIT_POOL_MAX_INDICES = 3 };

typedef struct lowbit_pool_options {
  size_t struct_size;
  const lowbit_window_options* window;
  const lowbit_result_options* result;
  int32_t ceil_mode;
  int32_t counts_padding;
} lowbit_pool_options;

typedef int32_t lowbit_interpolation;
enum { LOWBIT_RESIZE_LINEAR = 0, LOWBIT_RESIZE_NEAREST = 1, LOWBIT_RESIZE_CUBIC = 2 };
typedef int32_t lowbit_coordinates;
enum { LOWBIT_HALF_PIXEL = 0, LOWBIT_ALIGN_CORNERS = 1, LOWBIT_ASYMMETRIC = 2 };

/// Give sizes or scales, with a number for each spatial axis.
typedef struct lowbit_resize_options {
  size_t struct_size;
  const int64_t* sizes;
  size_t size_count;
  const float* scales;
  size_t scale_count;
  const lowbit_result_options* result;
  lowbit_interpolation interpolation;
  lowbit_coordinates coordinates;
  int64_t antialias;
} lowbit_resize_options;

typedef struct lowbit_detection_options {
  size_t struct_size;
  int64_t classes;          ///< 0 means 1.
  int64_t most_boxes;       ///< 0 means 100.
  int64_t classes_per_box;  ///< 0 means 1.
  int64_t boxes_per_class;
  float least_score;
  float overlap;  ///< 0 means 0.5.
} lowbit_detection_options;

LOWBIT_API lowbit_status lowbit_builder_pool(lowbit_builder* builder, lowbit_pool function,
                                             lowbit_value x, const int64_t* kernel, size_t count,
                                             const lowbit_pool_options* options, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_max_unpool(lowbit_builder* builder, lowbit_value x,
                                                   lowbit_value indices, const int64_t* kernel,
                                                   size_t count,
                                                   const lowbit_window_options* options,
                                                   lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_resize(lowbit_builder* builder, lowbit_value x,
                                               const lowbit_resize_options* options,
                                               lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_depth_to_space(lowbit_builder* builder, lowbit_value x,
                                                       int64_t block, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_space_to_depth(lowbit_builder* builder, lowbit_value x,
                                                       int64_t block, lowbit_value* y);
/// The results are the corners, classes, scores and number of the kept boxes.
LOWBIT_API lowbit_status lowbit_builder_detections(lowbit_builder* builder, lowbit_value boxes,
                                                   lowbit_value scores,
                                                   const lowbit_detection_options* options,
                                                   lowbit_value results[4]);

// ---- Reductions and normalisations ----

typedef struct lowbit_reduce_options {
  size_t struct_size;
  const int64_t* axes;  ///< The default is all.
  size_t axis_count;
  int64_t keep_dims;
  const lowbit_result_options* result;
} lowbit_reduce_options;

typedef struct lowbit_norm_options {
  size_t struct_size;
  lowbit_value bias;
  const float* epsilon;  ///< NULL means 1e-5.
} lowbit_norm_options;

LOWBIT_API lowbit_status lowbit_builder_reduce(lowbit_builder* builder, lowbit_reduce function,
                                               lowbit_value x, const lowbit_reduce_options* options,
                                               lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_arg_max(lowbit_builder* builder, lowbit_value x,
                                                int64_t axis, int32_t smallest, lowbit_value* y);
/// The results are the sorted values and their indices.
LOWBIT_API lowbit_status lowbit_builder_top_k(lowbit_builder* builder, lowbit_value x, int64_t k,
                                              int64_t axis, int32_t smallest,
                                              lowbit_value results[2]);
LOWBIT_API lowbit_status lowbit_builder_softmax(lowbit_builder* builder, lowbit_value x,
                                                int64_t axis, int32_t takes_log,
                                                const lowbit_result_options* options,
                                                lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_layer_norm(lowbit_builder* builder, lowbit_value x,
                                                   lowbit_value scale,
                                                   const lowbit_norm_options* options,
                                                   lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_rms_norm(lowbit_builder* builder, lowbit_value x,
                                                 lowbit_value scale,
                                                 const lowbit_norm_options* options,
                                                 lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_group_norm(lowbit_builder* builder, lowbit_value x,
                                                   int64_t groups, lowbit_value scale,
                                                   const lowbit_norm_options* options,
                                                   lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_batch_norm(lowbit_builder* builder, lowbit_value x,
                                                   lowbit_value mean, lowbit_value variance,
                                                   lowbit_value scale,
                                                   const lowbit_norm_options* options,
                                                   lowbit_value* y);

// ---- Sequences ----

typedef struct lowbit_attention_options {
  size_t struct_size;
  lowbit_value mask;
  int64_t heads;      ///< Of queries of three axes.
  int64_t key_heads;  ///< 0 means `heads`.
  int64_t causal;
  int64_t window;
  float scale;  ///< 0 means `1 / sqrt(head size)`.
  float softcap;
} lowbit_attention_options;

typedef struct lowbit_rotary_options {
  size_t struct_size;
  int64_t heads;
  int64_t rotated;  ///< 0 means all of a head's channels.
  int64_t interleaved;
} lowbit_rotary_options;

typedef int32_t lowbit_cell;
enum {
  LOWBIT_CELL_LSTM = 1,
  LOWBIT_CELL_GRU = 2,
  LOWBIT_CELL_RNN_TANH = 3,
  LOWBIT_CELL_RNN_RELU = 4
};

typedef struct lowbit_recurrence_options {
  size_t struct_size;
  lowbit_value input_bias;
  lowbit_value state_bias;
  lowbit_value initial_hidden;
  lowbit_value initial_cell;
  lowbit_value lengths;
  int32_t batch_first;
  int32_t reverse;
  int64_t keep_float_input;
} lowbit_recurrence_options;

LOWBIT_API lowbit_status lowbit_builder_attention(lowbit_builder* builder, lowbit_value queries,
                                                  lowbit_value keys, lowbit_value values,
                                                  const lowbit_attention_options* options,
                                                  lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_rotary(lowbit_builder* builder, lowbit_value x,
                                               lowbit_value cosines, lowbit_value sines,
                                               const lowbit_rotary_options* options,
                                               lowbit_value* y);
/// The results are the hidden state at each time, the last one, and an LSTM's last cell state.
LOWBIT_API lowbit_status lowbit_builder_recurrent(lowbit_builder* builder, lowbit_cell cell,
                                                  lowbit_value x, lowbit_value input_weights,
                                                  lowbit_value state_weights,
                                                  const lowbit_recurrence_options* options,
                                                  lowbit_value results[3]);

// ---- Moving elements ----

typedef int32_t lowbit_border;
enum {
  LOWBIT_BORDER_CONSTANT = 0,
  LOWBIT_BORDER_REFLECT = 1,
  LOWBIT_BORDER_EDGE = 2,
  LOWBIT_BORDER_WRAP = 3
};

LOWBIT_API lowbit_status lowbit_builder_reshape(lowbit_builder* builder, lowbit_value x,
                                                const int64_t* shape, size_t rank, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_flatten(lowbit_builder* builder, lowbit_value x,
                                                int64_t first, int64_t last, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_unflatten(lowbit_builder* builder, lowbit_value x,
                                                  int64_t axis, const int64_t* sizes, size_t count,
                                                  lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_squeeze(lowbit_builder* builder, lowbit_value x,
                                                const int64_t* axes, size_t count, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_unsqueeze(lowbit_builder* builder, lowbit_value x,
                                                  const int64_t* axes, size_t count,
                                                  lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_transpose(lowbit_builder* builder, lowbit_value x,
                                                  const int64_t* order, size_t rank,
                                                  lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_broadcast(lowbit_builder* builder, lowbit_value x,
                                                  const int64_t* shape, size_t rank,
                                                  lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_concat(lowbit_builder* builder, const lowbit_value* parts,
                                               size_t count, int64_t axis, lowbit_value* y);
/// There is a part for each size.
LOWBIT_API lowbit_status lowbit_builder_split(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                              const int64_t* sizes, size_t count,
                                              lowbit_value* parts);
LOWBIT_API lowbit_status lowbit_builder_slice(lowbit_builder* builder, lowbit_value x, int64_t axis,
                                              int64_t start, int64_t stop, int64_t step,
                                              lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_update_slice(lowbit_builder* builder, lowbit_value x,
                                                     lowbit_value update, lowbit_value starts,
                                                     lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_pad(lowbit_builder* builder, lowbit_value x,
                                            const int64_t* padding, size_t count,
                                            lowbit_border border, double constant, lowbit_value* y);
LOWBIT_API lowbit_status lowbit_builder_gather(lowbit_builder* builder, lowbit_value x,
                                               lowbit_value indices, int64_t axis, lowbit_value* y);

/// These mean the same as for lowbit_embedding_bag_create and lowbit_embedding_bag_run.
typedef struct lowbit_bag_options {
  size_t struct_size;
  lowbit_value offsets;
  lowbit_value weights;
  lowbit_reduce mode;
  int32_t bits;
  int64_t include_last_offset;
  const int64_t* padding_index;
} lowbit_bag_options;

LOWBIT_API lowbit_status lowbit_builder_embedding_bag(lowbit_builder* builder, lowbit_value table,
                                                      lowbit_value indices,
                                                      const lowbit_bag_options* options,
                                                      lowbit_value* y);

// ---- Control flow ----

/// A branch, or one iteration. `add` is called once, at once. It adds operators to the builder, and
/// writes `result_count` results. A status other than LOWBIT_OK ends the outer call with it.
typedef struct lowbit_body {
  size_t struct_size;
  lowbit_status (*add)(void* context, lowbit_builder* builder, const lowbit_value* parameters,
                       size_t parameter_count, lowbit_value* results);
  void* context;
  size_t result_count;
} lowbit_body;

// Each gives as many results as its body does, but for a loop's next condition.
LOWBIT_API lowbit_status lowbit_builder_if_else(lowbit_builder* builder, lowbit_value condition,
                                                const lowbit_body* then_branch,
                                                const lowbit_body* else_branch,
                                                lowbit_value* results);
LOWBIT_API lowbit_status lowbit_builder_loop(lowbit_builder* builder, lowbit_value count,
                                             lowbit_value condition, const lowbit_value* state,
                                             size_t state_count, const lowbit_body* body,
                                             lowbit_value* results);
LOWBIT_API lowbit_status lowbit_builder_scan(lowbit_builder* builder, const lowbit_value* state,
                                             size_t state_count, const lowbit_value* scanned,
                                             size_t scanned_count, const lowbit_body* body,
                                             lowbit_value* results);
LOWBIT_API lowbit_status lowbit_builder_map_sequences(lowbit_builder* builder,
                                                      const lowbit_value* sequences, size_t count,
                                                      const lowbit_body* body,
                                                      lowbit_value* results);

// ---- Any other operator, by its name in ONNX ----

/// What an attribute's `data` points to.
typedef int32_t lowbit_attribute_kind;
enum {
  LOWBIT_ATTRIBUTE_INT = 1,     ///< An int64_t.
  LOWBIT_ATTRIBUTE_FLOAT = 2,   ///< A float.
  LOWBIT_ATTRIBUTE_STRING = 3,  ///< Characters that end with 0.
  LOWBIT_ATTRIBUTE_TENSOR = 4,  ///< A lowbit_tensor.
  LOWBIT_ATTRIBUTE_TYPE = 5,    ///< A lowbit_value_info.
  LOWBIT_ATTRIBUTE_INTS = 6,    ///< `count` of int64_t.
  LOWBIT_ATTRIBUTE_FLOATS = 7,  ///< `count` floats.
  LOWBIT_ATTRIBUTE_STRINGS = 8  ///< `count` of const char*.
};

typedef struct lowbit_attribute {
  const char* name;
  lowbit_attribute_kind kind;
  uint32_t count;
  const void* data;
} lowbit_attribute;

typedef struct lowbit_onnx_options {
  size_t struct_size;
  const lowbit_attribute* attributes;
  size_t attribute_count;
  const char* domain;  ///< NULL for ONNX's own, or "com.microsoft".
  int64_t opset;       ///< 0 means 29 in ONNX's own domain, and otherwise 1.
} lowbit_onnx_options;

LOWBIT_API lowbit_status lowbit_builder_onnx(lowbit_builder* builder, const char* op,
                                             const lowbit_value* inputs, size_t input_count,
                                             const lowbit_onnx_options* options,
                                             lowbit_value* outputs, size_t output_count);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)
