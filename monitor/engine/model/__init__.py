"""What is learned about a host. `step` takes each sample through it and the checks; see docs/formulas.md."""
