// Opens the CUDA back end.
#pragma once

#include "kernels/backend.h"

namespace fatseq {

status open_backend(const backend_config *config, backend **opened, error *error);

} // namespace fatseq
