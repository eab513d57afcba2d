"""The detectors that a saved model can hold. A file names one of these, and never any other code."""

import inspect
from collections.abc import Mapping
from typing import Any

lazy import msgspec

import detectors
lazy from detectors.base import Detector

METHODS = {
    "autoencoder": "DenseAutoencoder",
    "cnn-lstm": "CNNLSTM",
    "dagmm": "DAGMM",
    "gaussian": "Gaussian",
    "lof": "LocalOutlierFactor",
    "multivariate-gaussian": "MultivariateGaussian",
    "svm": "OneClassSVM",
    "vae": "VariationalAutoencoder",
    "vr-lof": "VariationalLOF",
}


def make(method: str, settings: Mapping[str, Any], seed: int = 0) -> Detector:
    """Settings may be given as text. Raises ValueError for one that is wrong."""

    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}")
    kind: type[Detector] = getattr(detectors, METHODS[method])
    known = inspect.signature(kind).parameters
    arguments = {"seed": seed} if "seed" in known else {}
    for name, value in settings.items():
        if name not in known:
            raise ValueError(f"{method} has no setting {name!r}; it has {', '.join(known)}")
        try:
            arguments[name] = msgspec.convert(value, known[name].annotation, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name} cannot be {value!r}: {error}") from error
    return kind(**arguments)


def settings_of(detector: Detector) -> dict[str, Any]:
    return {name: getattr(detector, name) for name in inspect.signature(type(detector)).parameters}
