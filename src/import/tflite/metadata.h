// What a TFLite model says about itself.
#pragma once

#include "import/tflite/schema.h"
#include "lowbit/model_metadata.h"

namespace lowbit::tflite {

ModelMetadata read_metadata(const File& file, const std::vector<SignatureInfo>& signatures);

}  // namespace lowbit::tflite
