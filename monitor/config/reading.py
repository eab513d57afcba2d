"""From a YAML file to a model, or to an error that names the line, the key and the cure."""

import difflib
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.errors import UserError

Keys = tuple[str | int, ...]

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded

_NOT_A_MAPPING = "should hold `key: value` lines, indented beneath it"
_MESSAGES = {
    "model_type": _NOT_A_MAPPING,
    "dict_type": _NOT_A_MAPPING,
    "list_type": "should be a list, such as [one, two]",
    "string_type": "should be text; put it in quotes",
    "float_parsing": "should be a plain number, such as 1500 or 0.5",
    "int_parsing": "should be a plain whole number, such as 1500",
    "missing": "is required",
}


class _Loader(yaml.SafeLoader):
    """Without YAML 1.1's guesses, by which `no` is false, 010 is 8, 12:30 is 750 and 1e3 is text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's way to start afresh)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def read[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        data, lines = _parse(path)
        return model.model_validate(data, context={"folder": path.absolute().parent})
    except yaml.MarkedYAMLError as error:
        # Not str(error), which quotes the line: it may hold a secret that was written there by mistake.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: {_yaml_problem(error)}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: it is not UTF-8 text") from None
    except RecursionError:
        raise UserError(f"{path}: it is nested more than {MAX_DEPTH} deep") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        # A union fails once for each of its types, and the one that the value has is the one to hear from.
        problems: dict[str, str] = {}
        for each in error.errors()[:20]:
            place, message = _explain(each, model, lines)
            if place not in problems or not each["type"].endswith("_type"):
                problems[place] = f"{path}{place}: {message}"
        raise UserError("\n".join(problems.values())) from None


def _parse(path: Path) -> tuple[object, dict[Keys, int]]:
    """The data, and the line of each key."""
    with path.open("rb") as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise UserError(f"{path}: it is larger than {MAX_BYTES >> 20} MiB")
    loader = _Loader(content)
    if (root := loader.get_single_node()) is None:
        return {}, {}
    lines: dict[Keys, int] = {}
    for count, (keys, node) in enumerate(_walk(root, ())):
        if count > MAX_VALUES:
            raise UserError(f"{path}: it holds more than {MAX_VALUES:,} values")
        lines[keys] = node.start_mark.line + 1
    return loader.construct_document(root), lines


def _walk(node: yaml.Node, keys: Keys) -> Iterator[tuple[Keys, yaml.Node]]:
    """Each key and list entry. On the way it refuses repeated keys and tags, and makes keys text."""
    if len(keys) > MAX_DEPTH:
        raise RecursionError
    if node.tag != _Loader("").resolve(type(node), node.value, (True, False)) and not node.tag.endswith(":str"):  # type: ignore[arg-type]
        raise _problem("a tag means nothing here; put text that starts with ! in quotes", node)
    if isinstance(node, yaml.SequenceNode):
        for index, entry in enumerate(node.value):
            yield (*keys, index), entry
            yield from _walk(entry, (*keys, index))
    elif isinstance(node, yaml.MappingNode):
        seen: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key should be text; put it in quotes", key)
            if key.value in seen:
                raise _problem(f"{_dotted((*keys, key.value))} is already set on line {seen[key.value]}", key)
            seen[key.value] = key.start_mark.line + 1
            if key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
            yield (*keys, key.value), key
            yield from _walk(value, (*keys, key.value))


def _problem(message: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark)


def _yaml_problem(error: yaml.MarkedYAMLError) -> str:
    text = ", ".join(filter(None, (error.context, error.problem)))
    if "'\\t'" in text:
        return "YAML does not allow a tab here; use spaces"
    if "mapping values are not allowed" in text:
        return "check the indentation here, and that a plain space follows each key's colon here and above"
    return "there is no such alias; put text that starts with * in quotes" if "alias" in text else text


def _explain(error: ErrorDetails, model: type[BaseModel], lines: dict[Keys, int]) -> tuple[str, str]:
    """Where, and what is wrong."""
    keys = error["loc"]
    message = _MESSAGES.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "extra_forbidden":
        message = "unknown key" + _meant_key(keys, model)
    elif error["input"] is None and error["type"] != "value_error":
        message = "has no value; give it one, or remove the line"
    while keys and keys not in lines:  # a missing key, or a step of pydantic's own
        keys = keys[:-1]
    name = _dotted(error["loc"] if error["type"] == "missing" or not keys else keys)
    if not name:
        return "", message.replace(", indented beneath it", "")
    return f":{lines[keys]}: {name}" if keys else f": {name}", message


def _meant_key(keys: Keys, model: type[BaseModel]) -> str:
    """A key nearby with a like name, or else one of the same name elsewhere, as after wrong indentation."""
    known, name = list(all_keys(model)), str(keys[-1])
    pattern = [each for each in known if len(each) == len(keys)]
    siblings = [each[-1] for each in pattern if all(a in (b, "*") for a, b in zip(each[:-1], keys, strict=False))]
    elsewhere = [".".join(each) for each in known if name in (each[-1], ".".join(each))]
    if "." in name and elsewhere:
        return "; write each part of it on a line of its own, indented beneath the last"
    if elsewhere and not suggestion(name, siblings, cutoff=0.8):
        return f"; did you mean {min(elsewhere, key=len)}? Check its indentation"
    return suggestion(name, siblings) or (f"; the keys here are {', '.join(siblings)}" if siblings else "")


def all_keys(kind: Any, above: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Every key beneath a type, with its field. `*` stands for a list's entries, or for names that users choose."""
    found: dict[tuple[str, ...], Any] = {}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            keys = (*above, field.alias or name)
            found |= {keys: field} | all_keys(field.annotation, keys)
    for argument in get_args(kind):
        found |= all_keys(argument, (*above, "*") if get_origin(kind) in (list, dict, tuple) else above)
    return found


def suggestion(word: str, choices: Collection[str], cutoff: float = 0.6) -> str:
    lowered = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), lowered, 1, cutoff)
    return f"; did you mean {lowered[close[0]]}?" if close else ""


def _dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
