"""The page that shows the server's OpenAPI description, and sends a request. It loads nothing from elsewhere."""

import json
from importlib import resources
from typing import Any

import jinja2

from compalign_ray.serving.limits import LIMITS

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:"
}


def docs_page(openapi: dict[str, Any], model: dict[str, Any]) -> str:
    """Return the HTML, given the OpenAPI description and what `GET /health` says of the model."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    body = openapi["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    return template.render(
        openapi=openapi,
        schemas={"Request": body["schema"], **openapi["components"]["schemas"]},
        example=json.dumps(body["example"], ensure_ascii=False),
        model=model,
        limits=LIMITS,
        type_of=_type_of,
    )


def _type_of(schema: dict[str, Any]) -> str:
    """Name the type that a JSON schema describes."""
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " | ".join(map(_type_of, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    return f"[{_type_of(schema['items'])}]" if "items" in schema else schema.get("type", "any")
