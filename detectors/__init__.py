"""Anomaly detectors that know numbers only.

The classes load on first use, so that importing `detectors.kernels` brings in neither river nor torch.
"""

lazy from detectors.autoencoder import Autoencoder
lazy from detectors.base import Detector
lazy from detectors.cnnlstm import CNNLSTM
lazy from detectors.dagmm import DAGMM
lazy from detectors.dense import DenseAutoencoder
lazy from detectors.gaussian import Gaussian, MultivariateGaussian
lazy from detectors.lof import LocalOutlierFactor
lazy from detectors.svm import OneClassSVM
lazy from detectors.vae import VariationalAutoencoder
lazy from detectors.vrlof import VariationalLOF

__all__ = [
    "CNNLSTM",
    "DAGMM",
    "Autoencoder",
    "DenseAutoencoder",
    "Detector",
    "Gaussian",
    "LocalOutlierFactor",
    "MultivariateGaussian",
    "OneClassSVM",
    "VariationalAutoencoder",
    "VariationalLOF",
]
