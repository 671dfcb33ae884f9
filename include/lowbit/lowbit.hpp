// The whole C++ API.
#pragma once

#include "lowbit/channel_affine.h"
#include "lowbit/convolution.h"
#include "lowbit/cpu.h"
#include "lowbit/dtype.h"
#include "lowbit/embedding_bag.h"
#include "lowbit/error.h"
#include "lowbit/executor.h"
#include "lowbit/language_model.h"
#include "lowbit/matmul.h"
#include "lowbit/operator.h"
#include "lowbit/quant_params.h"
#include "lowbit/quantize.h"
#include "lowbit/reduction.h"
#include "lowbit/sampling.h"
#include "lowbit/session.h"
#include "lowbit/tensor.h"
