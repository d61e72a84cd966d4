#include "lower/quirks.h"

#include <string.h>

#include "base/util.h"

// An operator that mixes float types, and the parameter that gives its result's.
#define MIXES_AS(name, parameter)          \
  {name, NULL, GLIA_QUIRK_MIXES_FLOATS}, { \
    name, parameter, GLIA_QUIRK_GIVES_TYPE \
  }

static const glia_quirk_row_t rows[] = {
    {"avg_pool3d*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"_upsample_bilinear2d_aa*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"_upsample_bicubic2d_aa*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"multi_margin_loss*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"multilabel_margin_loss*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"rrelu_with_noise*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"_standard_gamma*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"_sample_dirichlet*", NULL, GLIA_QUIRK_LACKS_HALF},
    {"binomial*", NULL, GLIA_QUIRK_LACKS_HALF},

    // These read their tensors' memory themselves. None has a gradient.
    {"_sobol_engine_*", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"fbgemm_*", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"choose_qparams_optimized", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"_saturate_weight_to_fp16", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    // These know only PyTorch's own devices.
    {"kaiser_window*", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"mode.values", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"convolution", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"_convolution", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},
    {"convolution_backward", NULL, GLIA_QUIRK_COMPOSITE_ON_CPU},

    {"_fused_adam_*", NULL, GLIA_QUIRK_IGNORES_STRIDES},
    {"_fused_adamw_*", NULL, GLIA_QUIRK_IGNORES_STRIDES},
    {"_fused_adagrad_*", NULL, GLIA_QUIRK_IGNORES_STRIDES},
    {"_fused_sgd_*", NULL, GLIA_QUIRK_IGNORES_STRIDES},
    {"_fused_*", "state_steps", GLIA_QUIRK_STEP_COUNTS},

    // Norms and embedding bags keep results for their backward pass, whose shapes and types vary.
    {"native_batch_norm*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_native_batch_norm_legit*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_batch_norm_*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"batch_norm_*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"native_group_norm*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"native_layer_norm*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_fused_rms_norm*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_weight_norm_interface*", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_embedding_bag", NULL, GLIA_QUIRK_META_DIFFERS},
    {"_embedding_bag_forward_only", NULL, GLIA_QUIRK_META_DIFFERS},

    {"_ctc_loss", NULL, GLIA_QUIRK_TRUSTS_CTC_TARGETS},
    {"_ctc_loss.*", NULL, GLIA_QUIRK_TRUSTS_CTC_TARGETS},
    {"_ctc_loss*", "input_lengths", GLIA_QUIRK_MAY_BE_ON_CPU},
    {"_ctc_loss*", "target_lengths", GLIA_QUIRK_MAY_BE_ON_CPU},

    {"linalg_ldl_solve*", NULL, GLIA_QUIRK_TRUSTS_PIVOTS},
    {"linalg_lu_solve*", NULL, GLIA_QUIRK_TRUSTS_PIVOTS},
    {"lu_unpack*", NULL, GLIA_QUIRK_TRUSTS_PIVOTS},

    {"native_batch_norm", "running_*", GLIA_QUIRK_WRITTEN},
    {"native_batch_norm.out", "running_*", GLIA_QUIRK_WRITTEN},
    {"batch_norm_update_stats*", "running_*", GLIA_QUIRK_WRITTEN},
    {"batch_norm_gather_stats_with_counts", "running_*", GLIA_QUIRK_WRITTEN},

    // As PyTorch/XLA 2.9 has them. It refuses mixed types in index_put, lerp and attention.
    MIXES_AS("mm", "self"),
    MIXES_AS("bmm", "self"),
    MIXES_AS("mv", "self"),
    MIXES_AS("dot", "self"),
    MIXES_AS("baddbmm", "self"),
    MIXES_AS("baddbmm_", "self"),
    MIXES_AS("addmm_", "self"),
    MIXES_AS("addmm", "mat1"),
    MIXES_AS("addmv", "mat"),
    MIXES_AS("convolution", "input"),
    MIXES_AS("native_batch_norm", "input"),
    MIXES_AS("nll_loss_forward", "self"),
    MIXES_AS("nll_loss2d_forward", "self"),
    MIXES_AS("binary_cross_entropy", "self"),
    MIXES_AS("index_add", "self"),
    MIXES_AS("index_add_", "self"),
    MIXES_AS("index_copy", "self"),
    MIXES_AS("index_copy_", "self"),
    MIXES_AS("scatter.src", "self"),
    MIXES_AS("scatter_.src", "self"),
    MIXES_AS("scatter_add", "self"),
    MIXES_AS("scatter_add_", "self"),
    MIXES_AS("scatter_reduce.two", "self"),
    MIXES_AS("scatter_reduce_.two", "self"),
    MIXES_AS("masked_scatter_", "self"),
    MIXES_AS("put_", "self"),
    {"convolution", "bias", GLIA_QUIRK_GIVES_TYPE},
    {"native_layer_norm", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"native_layer_norm_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"native_group_norm", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"native_group_norm_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"native_batch_norm_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"convolution_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"nll_loss_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"nll_loss2d_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"binary_cross_entropy_backward", NULL, GLIA_QUIRK_MIXES_FLOATS},
    {"huber_loss_backward.out", NULL, GLIA_QUIRK_MIXES_FLOATS},

    // PyTorch/XLA refuses them elsewhere, as in comparisons and where.
    {"add.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"add_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"sub.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"sub_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"rsub.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"mul.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"mul_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"div.Tensor*", NULL, GLIA_QUIRK_UPLOADS},
    {"div_.Tensor*", NULL, GLIA_QUIRK_UPLOADS},
    {"floor_divide", NULL, GLIA_QUIRK_UPLOADS},
    {"floor_divide_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"fmod.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"fmod_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"pow.Tensor_Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"pow_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_and.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_and_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_or.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_or_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_xor.Tensor", NULL, GLIA_QUIRK_UPLOADS},
    {"bitwise_xor_.Tensor", NULL, GLIA_QUIRK_UPLOADS},
};

const glia_quirk_row_t *glia_quirks_row(int index) {
  return index >= 0 && index < GLIA_COUNT(rows) ? &rows[index] : NULL;
}

static bool matches(const char *pattern, const char *name) {
  while (*pattern && *pattern == *name) {
    pattern++;
    name++;
  }
  return *pattern == '*' || *pattern == *name;
}

uint32_t glia_quirks_find(const char *name, const char *parameter) {
  static const char space[] = "aten::";
  if (strncmp(name, space, strlen(space)) != 0) return 0;
  uint32_t quirks = 0;
  for (int i = 0; i < GLIA_COUNT(rows); i++) {
    const glia_quirk_row_t *row = &rows[i];
    bool has_subject =
        row->parameter ? parameter && matches(row->parameter, parameter) : !parameter;
    if (has_subject && matches(row->name, name + strlen(space))) quirks |= row->quirk;
  }
  return quirks;
}
