#include "target/autocast.h"

#include "base/util.h"

// clang-format off: it would give each name a line
static const char *const lower[] = {
    "_convolution.deprecated", "_convolution", "conv1d", "conv2d", "conv3d", "conv_tbc",
    "conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input", "convolution", "prelu",
    "addmm", "addmv", "addr", "matmul", "einsum", "mm", "mv", "linalg_vecdot", "linear", "addbmm",
    "baddbmm", "bmm", "chain_matmul", "linalg_multi_dot", "_thnn_fused_lstm_cell",
    "_thnn_fused_gru_cell", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell",
    "_scaled_dot_product_flash_attention", "scaled_dot_product_attention",
};

static const char *const float32[] = {
    "acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p", "reciprocal",
    "rsqrt", "sinh", "tan", "pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar", "softplus",
    "layer_norm", "native_layer_norm", "rms_norm", "group_norm", "frobenius_norm.dim",
    "nuclear_norm", "nuclear_norm.dim", "cosine_similarity", "poisson_nll_loss",
    "cosine_embedding_loss", "nll_loss", "nll_loss2d", "hinge_embedding_loss", "kl_div", "l1_loss",
    "smooth_l1_loss", "huber_loss", "mse_loss", "margin_ranking_loss", "multilabel_margin_loss",
    "soft_margin_loss", "triplet_margin_loss", "multi_margin_loss",
    "binary_cross_entropy_with_logits", "dist", "pdist", "cdist", "renorm", "logsumexp",
    "upsample_nearest1d", "_upsample_nearest_exact1d", "upsample_nearest2d",
    "_upsample_nearest_exact2d", "upsample_nearest3d", "_upsample_nearest_exact3d",
    "upsample_linear1d", "upsample_bilinear2d", "_upsample_bilinear2d_aa", "upsample_trilinear3d",
    "upsample_bicubic2d", "_upsample_bicubic2d_aa", "norm.Scalar", "norm.ScalarOpt_dim",
    "linalg_matrix_sqrth",  // since PyTorch 2.14
};

static const char *const float32_result[] = {
    "prod", "prod.dim_int", "softmax.int", "log_softmax.int", "cumprod", "cumsum",
    "linalg_vector_norm", "linalg_matrix_norm", "linalg_matrix_norm.str_ord", "sum",
    "sum.dim_IntList",
};

static const char *const widest[] = {
    "addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot", "grid_sampler", "index_put",
    "tensordot", "scatter_add",
};

static const char *const unsafe[] = {
    "binary_cross_entropy",
};
// clang-format on

static const struct {
  const char *const *names;
  int count;
} lists[GLIA_AUTOCAST_POLICY_COUNT] = {
    [GLIA_AUTOCAST_LOWER] = {lower, GLIA_COUNT(lower)},
    [GLIA_AUTOCAST_FLOAT32] = {float32, GLIA_COUNT(float32)},
    [GLIA_AUTOCAST_FLOAT32_RESULT] = {float32_result, GLIA_COUNT(float32_result)},
    [GLIA_AUTOCAST_WIDEST] = {widest, GLIA_COUNT(widest)},
    [GLIA_AUTOCAST_UNSAFE] = {unsafe, GLIA_COUNT(unsafe)},
};

const char *glia_autocast_find(glia_autocast_policy_t policy, int index) {
  if ((unsigned)policy >= GLIA_AUTOCAST_POLICY_COUNT) return NULL;
  return index >= 0 && index < lists[policy].count ? lists[policy].names[index] : NULL;
}
