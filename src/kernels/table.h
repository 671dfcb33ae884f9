// The one table of kernels that dispatch, tests and benchmarks all read.
//
// A family is a folder. Its header states the contract as a struct of function pointers; its
// source files are compiled once for each back end and export that struct, and nothing else
// (see kernels/body.h).
//
// Kernels do not allocate, throw or start threads, and touch no byte outside what they are given.
#pragma once

// clang-format off
#define LOWBIT_KERNEL_FAMILIES(FAMILY) \
  FAMILY(AffineKernels, affine) \
  FAMILY(BinaryKernels, binary) \
  FAMILY(BlendKernels, blend) \
  FAMILY(ClipKernels, clip) \
  FAMILY(ExpressionKernels, expression) \
  FAMILY(AttentionKernels, attention) \
  FAMILY(NormalizationKernels, normalization) \
  FAMILY(UnaryKernels, unary) \
  FAMILY(PoolingKernels, pooling) \
  FAMILY(ReductionKernels, reduction) \
  FAMILY(SoftmaxKernels, softmax) \
  FAMILY(QuantizeKernels, quantize) \
  FAMILY(TransposeKernels, transpose) \
  FAMILY(DepthwiseKernels, depthwise) \
  FAMILY(GroupedKernels, grouped) \
  FAMILY(GroupedKernels, float_grouped) \
  FAMILY(InterleavedDepthwiseKernels, interleaved_depthwise) \
  FAMILY(WinogradKernels, float_winograd) \
  FAMILY(WinogradKernels, integer_winograd) \
  FAMILY(GemmKernels, gemm) \
  FAMILY(VectorProductKernels, vector_product) \
  FAMILY(BlockProductKernels, block_product) \
  FAMILY(GgufProductKernels, gguf_product) \
  FAMILY(CachedAttentionKernels, cached_attention) \
  FAMILY(DynamicKernels, dynamic) \
  FAMILY(EmbeddingBagKernels, embedding_bag) \
  FAMILY(OutputStageKernels, output_stage) \
  FAMILY(StagingKernels, staging) \
  /* One line for each family. */
// clang-format on

namespace lowbit::kernels {

#define LOWBIT_DECLARE_FAMILY(Type, name) struct Type;
LOWBIT_KERNEL_FAMILIES(LOWBIT_DECLARE_FAMILY)
#undef LOWBIT_DECLARE_FAMILY

struct Table {
  const char* isa;
#define LOWBIT_FAMILY_MEMBER(Type, name) const Type& name;
  LOWBIT_KERNEL_FAMILIES(LOWBIT_FAMILY_MEMBER)
#undef LOWBIT_FAMILY_MEMBER
};

}  // namespace lowbit::kernels
