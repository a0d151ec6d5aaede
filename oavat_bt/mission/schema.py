"""Generates the JSON Schema of a mission file from the option models, and adds the short forms."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from oavat_bt.mission.mission import MissionFile
from oavat_bt.mission.registry import DRIVERS, SKILLS

Schema = dict[str, Any]

NODE_SCHEMA = {"$ref": "#/$defs/Node"}
PARAMETER_SCHEMA = {"type": "string", "pattern": r"\$"}
GEOJSON_SCHEMA = {"type": "string", "pattern": r"\.(geo)?json"}
NULL_SCHEMA = {"type": "null"}


def build_mission_schema() -> Schema:
    """Build the schema. Any node name is allowed, as it may be a subtree; only skills are checked."""
    (skills, _), (drivers, _) = SKILLS.load_all(), DRIVERS.load_all()
    models: list[type[BaseModel]] = [MissionFile, *skills.values(), *drivers.values()]
    references, root_schema = models_json_schema([(model, "validation") for model in models])
    definitions = _allow_nodes_and_parameters(root_schema["$defs"])

    def get_definition(model: Any) -> Schema:
        definition: Schema = definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]
        return definition

    node_schemas = {}
    for name, model in skills.items():
        options = get_definition(model)
        forms = [references[model, "validation"], *([] if options.get("required") else [NULL_SCHEMA])]
        if model.shorthand:
            long_form: Schema = {"type": "object"}
            if model.has_node_shorthand():
                long_form["anyOf"] = [{"required": [option]} for option in options["properties"]]
            forms.append({"allOf": [options["properties"][model.shorthand], {"not": long_form}]})
        node_schemas[name] = {"description": options.get("description", ""), "anyOf": forms}
    definitions["Node"] = {
        "anyOf": [
            {
                "type": "string",
                "examples": [name for name in skills if not get_definition(skills[name]).get("required")],
            },
            {"type": "array", "items": NODE_SCHEMA, "minItems": 1},
            {"type": "object", "properties": node_schemas, "minProperties": 1, "maxProperties": 1},
        ]
    }

    for name, driver in drivers.items():
        get_definition(driver)["properties"]["type"] = {"const": name}
    file_schema = get_definition(MissionFile)
    file_schema["properties"]["driver"] = {
        "description": file_schema["properties"]["driver"]["description"],
        "anyOf": [{"enum": list(drivers)}, *(references[model, "validation"] for model in drivers.values())],
    }
    models_schema = file_schema["properties"]["models"]
    file_schema["properties"]["models"] = {"anyOf": [models_schema, models_schema["properties"]["preset"]]}
    del file_schema["required"]  # An include file needs no tree.
    _add_short_forms(definitions)
    del definitions["MissionFile"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **file_schema,
        "title": "oavat mission",
        "$defs": definitions,
    }


def _add_short_forms(definitions: Schema) -> None:
    waypoint = definitions["Waypoint"]
    waypoint["properties"] |= definitions["LatLon"]["properties"]
    del waypoint["required"]
    number = {"anyOf": [{"type": "number"}, PARAMETER_SCHEMA]}
    for name, forms in {
        "Area": [{"type": "string"}, definitions["Area"]["properties"]["polygon"]],
        "EventFieldOptions": [definitions["EventFieldOptions"]["properties"]["type"]],
        "Subtree": [NODE_SCHEMA],
        "TargetOptions": [NULL_SCHEMA],
        "Waypoint": [{"type": "array", "items": number, "minItems": 2, "maxItems": 3}, GEOJSON_SCHEMA],
    }.items():
        definitions[name] = {
            "description": definitions[name]["description"],
            "anyOf": [definitions[name], *forms],
        }


def _allow_nodes_and_parameters(schema: Any) -> Any:
    """Make each node-valued option refer to `Node`, and allow a `$parameter` for any other value."""
    if isinstance(schema, list):
        return [_allow_nodes_and_parameters(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {
        key: part if key == "default" else _allow_nodes_and_parameters(part) for key, part in schema.items()
    }
    if converted.get("format") == "node":
        del converted["format"]
        return converted | NODE_SCHEMA
    if (
        isinstance(converted.get("type"), str)
        and converted["type"] != "null"
        and "properties" not in converted
    ) or "$ref" in converted:
        annotations = {key: converted.pop(key) for key in ("description", "default") if key in converted}
        return annotations | {"anyOf": [converted, PARAMETER_SCHEMA]}
    return converted
