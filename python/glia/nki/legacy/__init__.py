"""The first generation of NKI, `neuronxcc.nki`, lowered onto the instructions of the second."""
