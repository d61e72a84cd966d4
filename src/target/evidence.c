#include "target/evidence.h"

const char *const glia_basis_names[GLIA_BASIS_COUNT] = {"documented", "reported defect",
                                                        "unconfirmed", "estimate", "observed"};
