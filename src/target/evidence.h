// What a row of the tables in target/ rests on.
#ifndef GLIA_TARGET_EVIDENCE_H
#define GLIA_TARGET_EVIDENCE_H

// The releases of the Neuron SDK that the rows describe.
#define GLIA_SDK_NATIVE "2.33"  // TorchNeuron
#define GLIA_SDK_LEGACY "2.32"  // the last release that trains through XLA

typedef enum glia_basis {
  GLIA_DOCUMENTED,   // in AWS's documentation or published source
  GLIA_DEFECT,       // in AWS's lists of expected failures, which any release may fix
  GLIA_UNCONFIRMED,  // sources disagree or are silent; never more than a warning
  GLIA_ESTIMATE,     // our own model
  GLIA_OBSERVED,     // it happened in this run, and would on any device
  GLIA_BASIS_COUNT
} glia_basis_t;

extern const char *const glia_basis_names[GLIA_BASIS_COUNT];

typedef struct glia_evidence {
  glia_basis_t basis;
  const char *sdk;
  const char *source;  // pages of the repository aws-neuron/aws-neuron-sdk
} glia_evidence_t;

#endif
