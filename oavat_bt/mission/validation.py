"""Validates part of a mission document, and converts pydantic's errors to located, readable problems."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.document import INVALID_VALUE, find_location
from oavat_skills.routes.geodesy import InvalidHomeError
from oavat_skills.spelling import find_closest_match, format_suggestion

Model = TypeVar("Model", bound=BaseModel)

MAX_FORMATTED_VALUE_LENGTH = 60
EXPECTED_BY_ERROR_TYPE = {
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "int_parsing": "an integer",
    "int_type": "an integer",
    "int_from_float": "an integer",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "a string",
    "path_type": "a file name",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "`key: value` pairs",
    "model_type": "`key: value` pairs",
}


def validate_model(
    model: type[Model], data: Any, name: str, location: SourceLocation | None, context: dict[str, Any]
) -> Model:
    """Return `data` as a `model`, or raise a `MissionError` that lists every problem.

    `name` prefixes the key paths in the messages. `location` is used for a problem that has none of its own.
    """
    try:
        return model.model_validate(data, context=context)
    except ValidationError as validation_error:
        errors = validation_error.errors(include_url=False)
    except (OSError, RuntimeError) as path_error:  # pathlib: a name that is too long, or an unknown `~user`.
        reason = getattr(path_error, "strerror", None) or str(path_error).rstrip(".")
        raise MissionError([Problem(f"{name}: cannot be validated ({reason}).", location)]) from None
    misspelled_paths = {
        (*error["loc"][:-1], find_closest_match(str(error["loc"][-1]), _get_keys(model, error["loc"][:-1])))
        for error in errors
        if error["type"] == "extra_forbidden"
    }
    parent_paths = {error["loc"][:length] for error in errors for length in range(len(error["loc"]))}
    problems = []
    for error in errors:
        error_type, path, cause = error["type"], error["loc"], error.get("ctx", {}).get("error")
        # Do not also report a misspelled key as missing, or a list of invalid items as too short.
        if error_type == "missing" and path in misspelled_paths:
            continue
        if error_type == "too_short" and path in parent_paths:
            continue
        if error["input"] is INVALID_VALUE or isinstance(cause, InvalidHomeError):
            continue
        key_location, existing_path = find_location(data, path)
        error_location = key_location or location
        if isinstance(cause, MissionError):
            problems += [Problem(each.message, each.location or error_location) for each in cause.problems]
        else:
            problems.append(Problem(_format_error(model, error, [name, *existing_path]), error_location))
    raise MissionError(problems)


def correct_misspelled_keys(model: type[BaseModel], data: dict[str, Any]) -> dict[str, Any]:
    """Return `data` with each key replaced by the closest key of `model`, if one is close."""
    return {find_closest_match(key, _get_keys(model, ())) or key: value for key, value in data.items()}


def format_value(value: Any) -> str:
    """Format a value for an error message, truncated and on one line."""
    if isinstance(value, dict | list | tuple):
        return "`key: value` pairs" if isinstance(value, dict) else "a list"
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= MAX_FORMATTED_VALUE_LENGTH else f"{text[:MAX_FORMATTED_VALUE_LENGTH]}..."


def _format_error(model: type[BaseModel], error: ErrorDetails, path: list[str | int]) -> str:
    error_type, value, details = error["type"], error["input"], error.get("ctx", {})
    if error_type == "extra_forbidden":
        key = str(error["loc"][-1])
        parent_name = _format_path(path[:-1]) or "a mission"
        hint = _format_key_hint(key, value, model, error["loc"])
        return f"{format_value(key)} is not an option of {parent_name}. {hint}"
    if error_type == "missing":
        missing_key = error["loc"][-1]
        requirement = f"`{missing_key}`" if isinstance(missing_key, str) else "more values"
        return f"{_format_path(path) or 'A mission'} needs {requirement}."
    if error_type == "value_error":
        message = str(details["error"])
    elif error_type == "literal_error":
        hint = _format_choice_hint(value, details["expected"])
        message = f"{format_value(value)} is not a valid choice. {hint}"
    elif error_type in EXPECTED_BY_ERROR_TYPE:
        message = f"expected {EXPECTED_BY_ERROR_TYPE[error_type]}, but got {format_value(value)}"
        if error_type == "float_parsing":
            message += ". Write it with a decimal point and no unit."
    elif error_type == "too_short":
        message = f"expected a length of at least {details['min_length']}, but got {details['actual_length']}"
    elif error["msg"].startswith("Input should"):
        message = f"{error['msg'].replace('Input should', 'must', 1)}, but is {format_value(value)}"
    else:
        message = error["msg"]
    sentence = message if message.endswith((".", "?")) else f"{message}."
    return f"{prefix}: {sentence}" if (prefix := _format_path(path)) else sentence


def _format_key_hint(key: str, value: Any, model: type[BaseModel], path: Sequence[str | int]) -> str:
    if value is None and key.isdigit():
        return "Write numbers with a decimal point, not a comma."
    if value is None and ":" in key:
        return "Put a space after the colon."
    return format_suggestion(key, _get_keys(model, path[:-1]))


def _format_choice_hint(value: Any, expected: str) -> str:
    choices = [choice.strip("'") for choice in expected.replace(" or ", ", ").split(", ")]
    return format_suggestion(str(value), choices)


def _format_path(path: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def _get_keys(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """Return the keys that `model` allows at `path`."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, key in enumerate(path):
        if isinstance(key, str) and key in fields:
            nested_model = next(_find_models(fields[key].annotation), None)
            return _get_keys(nested_model, path[index + 1 :]) if nested_model else ["lat", "lon"]
    return list(fields)


def _find_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_models(argument)
