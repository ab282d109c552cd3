"""Fill the templates of the HTML pages. Every value is escaped."""

from functools import partial
from typing import Any

import jinja2
import yaml

from compalign_ray.report.numbers import interval_text


def filled(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["interval"] = interval_text
    environment.filters["yaml"] = partial(yaml.safe_dump, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return environment.get_template(template).render(**values)
