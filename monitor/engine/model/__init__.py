"""A host's model, compiled. `step` takes each sample through `expecting`, `measuring`, `detectors`, `hysteresis`
and `learning`; docs/detection.md tells the same story in words.
"""
