// The type in which Trainium runs each operator under torch.autocast. The lists are CUDA's.
#ifndef GLIA_TARGET_AUTOCAST_H
#define GLIA_TARGET_AUTOCAST_H

typedef enum glia_autocast_policy {
  GLIA_AUTOCAST_LOWER,           // the tensors are cast to the 16-bit type that the script chose
  GLIA_AUTOCAST_FLOAT32,         // they are cast to float32
  GLIA_AUTOCAST_FLOAT32_RESULT,  // `dtype` becomes float32, unless the script gave one
  GLIA_AUTOCAST_WIDEST,          // they are cast to the widest type among them
  GLIA_AUTOCAST_UNSAFE,          // an error on the native stack, and float32 under PyTorch/XLA
  GLIA_AUTOCAST_POLICY_COUNT
} glia_autocast_policy_t;

// The operators that have this policy, such as "pow.Scalar", from index 0 until NULL.
const char *glia_autocast_find(glia_autocast_policy_t policy, int index);

#endif
