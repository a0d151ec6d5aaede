"""Parameter substitution: a lone `$name` becomes the value itself, and one inside a string becomes text."""

import re
from collections.abc import Collection, Mapping
from string import Template
from typing import Any

from oavat_bt.errors import MAX_DISPLAYED_PROBLEMS, Problem, SourceLocation
from oavat_bt.mission.document import INVALID_VALUE, ExpansionBudget, SizeLimitError
from oavat_skills.placeholders import BUILT_IN_FIELDS, PLACEHOLDER_PATTERN
from oavat_skills.spelling import find_closest_match, format_suggestion

MAX_EXPANDED_STRING_LENGTH = 10_000
TOKEN_PATTERN = re.compile(rf"\$\$|{PLACEHOLDER_PATTERN.pattern}", re.ASCII)


def substitute_params(
    data: Any,
    params: Mapping[str, Any],
    location: SourceLocation,
    budget: ExpansionBudget,
    problems: list[Problem],
    event_types: Collection[str] = (),
) -> Any:
    """Return a copy of `data` with `params` substituted. `$$` is a literal dollar sign.

    Placeholders for values in flight, such as `$track.kind` and the fields of `event_types`, are kept.
    """

    def escape_placeholder(token: re.Match[str]) -> str:
        source = token["source"]
        is_kept = source not in params and (source in BUILT_IN_FIELDS or source in event_types)
        return "$" * is_kept + token[0]

    def substitute_string(text: str, text_location: SourceLocation, depth: int) -> Any:
        if "$" not in text:
            return text
        text = TOKEN_PATTERN.sub(escape_placeholder, text)
        template = Template(text)
        names = template.get_identifiers()
        for name in names:
            if name not in params:
                hint = "Define it under `params`, or write $$ for $."
                if params and len(problems) < MAX_DISPLAYED_PROBLEMS:
                    hint = format_suggestion(name, params)
                if match := find_closest_match(
                    name, [*BUILT_IN_FIELDS, *event_types] * (f"${name}." in text)
                ):
                    hint = f"Did you mean '${match}'?"
                problems.append(Problem(f"'${name}' is not a parameter. {hint}", text_location))
                return INVALID_VALUE
        if len(names) == 1 and text in (f"${names[0]}", f"${{{names[0]}}}"):
            return budget.copy_data(params[names[0]], text_location, depth)
        replacements = {name: str(params[name]) for name in names}
        if (
            replacements
            and text.count("$") * max(map(len, replacements.values())) > MAX_EXPANDED_STRING_LENGTH
        ):
            message = f"This string expands past the limit of {MAX_EXPANDED_STRING_LENGTH:,} characters."
            raise SizeLimitError(message, text_location)
        return template.safe_substitute(replacements)

    return budget.copy_data(data, location, transform_string=substitute_string)


def escape_dollar_signs(data: Any) -> Any:
    """Return a copy of `data` that `substitute_params` converts back to `data`."""
    if isinstance(data, dict):
        return {key: escape_dollar_signs(value) for key, value in data.items()}
    if isinstance(data, list):
        return [escape_dollar_signs(value) for value in data]
    return data.replace("$", "$$") if isinstance(data, str) else data
