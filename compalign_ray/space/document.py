"""YAML as people mean it, with the line of every key."""

import re
from typing import Any

import yaml

from compalign_ray.section import Where

MAX_NODES = 200_000
_KEPT = ("null", "merge")
_RESOLVERS = {
    # As in YAML 1.2: 1e-4 is a number; `no` (Norwegian), 007 and 2026-01-01 are text.
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
}


class _Loader(yaml.SafeLoader):
    pass


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(_KEPT)]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind, _pattern in _RESOLVERS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"^({_pattern})$"), None)


def parse(source: str | bytes) -> tuple[Any, dict[Where, int]]:
    """The document and its lines. Raises yaml.YAMLError, also for a repeated key, which YAML would drop."""
    lines: dict[Where, int] = {}

    def visit(node: yaml.Node, where: Where) -> None:
        if len(lines) > MAX_NODES or len(where) > 20:
            raise yaml.MarkedYAMLError(problem="the file is too large or too deep", problem_mark=node.start_mark)
        children = list(enumerate(node.value)) if isinstance(node, yaml.SequenceNode) else []
        for key, child in node.value if isinstance(node, yaml.MappingNode) else children:
            name, mark = (key, child.start_mark) if isinstance(key, int) else (str(key.value), key.start_mark)
            if (*where, name) in lines:
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} is given twice", problem_mark=mark)
            lines[*where, name] = mark.line + 1
            visit(child, (*where, name))

    loader = _Loader(source)
    root = loader.get_single_node()
    if root is None:
        return None, lines
    visit(root, ())
    return _unshared(loader.construct_document(root)), lines


def _unshared(value: Any) -> Any:
    """Aliases become copies, so that a change to one place is a change to one place."""
    if isinstance(value, dict):
        return {str(key): _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value
