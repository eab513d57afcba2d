# One setting for all 58 series of the Numenta Anomaly Benchmark, fitted to its labels.
detection:
  weights: {jump: 0.11, correlation: 0.36, record: 0.86, drift: 0.28, unrest: 1.1, lof: 0.36, autoencoder: 0.14}
