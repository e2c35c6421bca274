// Every kernel, as the one module that the host loads.

#include "direct_output.cu"
#include "first_layer.cu"
#include "gradient_norm.cu"
#include "head.cu"
#include "linear.cu"
#include "psqt.cu"
#include "sort_entries.cu"
#include "sort_lists.cu"
#include "transformer_backward.cu"
#include "transformer_forward.cu"
#include "unpack.cu"
#include "update.cu"
