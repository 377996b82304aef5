"""JSON Schema for editors. It describes files as typed; the models themselves describe one scheduler's view."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from hpcgen.spec.job import Job, JobKeys
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.site import Site

Schema = dict[str, Any]


class _WithoutDefaults(GenerateJsonSchema):
    """A default is held in converted form, such as seconds, which no file may use."""

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _job_definitions() -> Schema:
    section = Job.model_json_schema(schema_generator=_WithoutDefaults)
    definitions: Schema = section.pop("$defs")
    for each in DESCRIPTORS.values():
        for key, term in each.terms.items():
            parent, _, name = key.rpartition(".")
            owner = definitions[parent.title()] if parent else section
            owner["properties"][name]["description"] += f" {each.title}: {term}."
    keys = {key: value for key, value in section["properties"].items() if key in JobKeys.model_fields}
    keys |= {name: {"$ref": "#/$defs/Section", "description": f"Keys for {name} alone."} for name in DESCRIPTORS}
    return definitions | {
        "Section": section,
        "Job": {"type": "object", "properties": keys, "additionalProperties": False},
    }


def _finish(title: str, root: Schema, definitions: Schema) -> Schema:
    for mapping in (root, *definitions.values()):
        for key, value in mapping.get("properties", {}).items():
            described = {"description": value["description"]} if "description" in value else {}
            rest = {name: part for name, part in value.items() if name != "description"}
            # null clears a key from a lower layer.
            mapping["properties"][key] = described | {"anyOf": [rest, {"type": "null"}]}
    head = {"$schema": GenerateJsonSchema.schema_dialect, "title": title}
    return head | root | {"title": title, "patternProperties": {"^x-": {}}, "$defs": definitions}


def job_schema() -> Schema:
    definitions = _job_definitions()
    root = definitions.pop("Job")
    root["properties"]["profile"] = {"type": "string", "description": "The site profile: a name or a path."}
    root["properties"]["base"] = {"type": ["string", "array"], "description": "Job files to layer this one on."}
    return _finish("hpcgen job", root, definitions)


def profile_schema() -> Schema:
    root = Site.model_json_schema(schema_generator=_WithoutDefaults)
    definitions = root.pop("$defs") | _job_definitions()
    for rules in (root, definitions["Queue"]):
        defaults = rules["properties"]["defaults"]
        rules["properties"]["defaults"] = {"$ref": "#/$defs/Job", "description": defaults["description"]}
    for named in ("Queue", "NodeType", "GpuModel"):
        definitions[named]["type"] = ["object", "null"]
    return _finish("hpcgen profile", root, definitions)
