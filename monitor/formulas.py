"""Derived metrics, such as `cpu / traffic`. A formula is parsed and walked; it is never run as code."""

import ast
from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

lazy import numpy as np  # the configuration is validated without it

if TYPE_CHECKING:
    from monitor.samples import Floats

MAX_LENGTH = 2000
MAX_DEPTH = 200

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_OF_ONE = ("abs", "exp", "log", "log10", "log1p", "log2", "sqrt")
_OF_MANY = {"max": "maximum", "min": "minimum"}


class _Step(NamedTuple):
    ufunc: str
    operands: list[_Term]


_Term = _Step | str | float


class Formula:
    """Arithmetic over metrics. A name that is not a plain or dotted word goes in quotes: `"disk used" / total`."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, saying what is wrong."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a formula may be up to {MAX_LENGTH} characters long")
        self.text = " ".join(text.splitlines()).strip()
        self.names: tuple[str, ...] = ()
        try:
            self._root = self._term(ast.parse(self.text, mode="eval").body, 0)
        except (SyntaxError, OverflowError, RecursionError, MemoryError) as error:
            raise ValueError(
                f"cannot read the formula {text!r}: write it like cpu / traffic, with odd metric names in quotes"
            ) from error
        if not self.names:
            raise ValueError(f"the formula {text!r} names no metric")

    def __call__(self, metrics: Mapping[str, Floats]) -> Floats:
        """The result is missing (NaN) wherever an input is, or where it is undefined, as after dividing by zero."""

        def value(term: _Term) -> Floats:
            if isinstance(term, _Step):
                ufunc, operands = getattr(np, term.ufunc), map(value, term.operands)
                result = ufunc(*operands) if ufunc.nin == 1 else reduce(ufunc, operands)
            else:
                result = np.asarray(metrics[term] if isinstance(term, str) else term, np.float64)
            return np.where(np.isfinite(result), result, np.nan)

        with np.errstate(all="ignore"):
            return value(self._root)

    def _term(self, node: ast.expr, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise ValueError(f"a formula may be up to {MAX_DEPTH} operations deep")
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return float(number)
            case ast.Constant(str(name)):
                return self._metric(name)
            case ast.Name() | ast.Attribute() if all(map(str.isidentifier, self._source(node).split("."))):
                return self._metric(self._source(node))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                ufunc, operands = _OPERATORS[type(operator)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                ufunc, operands = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(ufunc), [_] as operands, []) if ufunc in _OF_ONE:
                pass
            case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _OF_MANY:
                ufunc = _OF_MANY[name]
            case ast.Call(ast.Name("round"), [operand, ast.Constant(int(digits))], []) if digits < 16:
                scaled = _Step("multiply", [self._term(operand, depth + 3), 10.0**digits])
                return _Step("divide", [_Step("rint", [scaled]), 10.0**digits])
            case _:
                raise ValueError(
                    f"{self._source(node)!r} is not allowed in a formula: use metrics, numbers, + - * / **, "
                    f"{', '.join(_OF_ONE)} of one value, {' or '.join(_OF_MANY)} of several, and round(value, digits)"
                )
        return _Step(ufunc, [self._term(operand, depth + 1) for operand in operands])

    def _metric(self, name: str) -> str:
        if name not in self.names:
            self.names += (name,)
        return name

    def _source(self, node: ast.expr) -> str:
        """As typed: the parser itself would turn the µ of `wait_µs` into another letter."""
        return ast.get_source_segment(self.text, node) or ""
