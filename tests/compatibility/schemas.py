"""The surfaces of JSON Schemas and of an OpenAPI document. Input may widen, and output narrow."""

import math

_PROBLEM = "application/problem+json"
_BOUNDS = {"length": ("minLength", "maxLength"), "count": ("minItems", "maxItems")}


def describe_openapi(document):
    surface, named = {}, document["components"]["schemas"]
    for url, operations in document["paths"].items():
        for method, operation in operations.items():
            route = (f"{method.upper()} {url}",)
            rules = ["token"] if operation.get("security") else None
            surface[route] = {"id": operation["operationId"], "rules": rules}
            for parameter in operation.get("parameters", ()):
                path = (*route, f"{parameter['in']} {parameter['name']}")
                _add(surface, path, parameter["schema"], named, reads=True)
                surface[path]["required"] = parameter.get("required") or None
            if body := operation.get("requestBody"):
                surface[*route, "body"] = {"required": body.get("required") or None}
                for media, content in body["content"].items():
                    _add(surface, (*route, "body", media), content.get("schema", {}), named, reads=True)
            for status, response in operation["responses"].items():
                for media, content in response.get("content", {"empty": {}}).items():
                    # Every route has the same errors, so they stand once.
                    path = (f"error {status}",) if media == _PROBLEM else (*route, f"{status} {media}")
                    _add(surface, path, content.get("schema", {}), named, reads=False)
    return surface


def describe_schemas(schemas):
    """Of documents that the product reads, by name."""
    surface = {}
    for name, schema in schemas.items():
        # Nobody sees what the parts of a file are called in the code, so they are spelt out in place.
        _add(surface, (name,), _inlined(schema, schema.get("$defs", {})), {}, reads=True)
    return surface


def _inlined(schema, named):
    if isinstance(schema, list):
        return [_inlined(each, named) for each in schema]
    if not isinstance(schema, dict):
        return schema
    target = named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
    return {
        key: _inlined(value, named)
        for key, value in (target | schema).items()
        if key not in ("$ref", "$defs")
    }


def _branches(schema):
    inner = schema.get("anyOf") or schema.get("oneOf")
    return [leaf for each in inner for leaf in _branches(each)] if inner else [schema]


def _add(surface, path, schema, named, reads):
    branches = _branches(schema)
    valued = [branch for branch in branches if branch.get("type") != "null"]
    kinds = sorted({kind for branch in branches for kind in _kinds(branch)})
    values = [value for b in valued for value in b.get("enum", [b["const"]] if "const" in b else [])]
    facts = surface[path] = {
        "accepts" if reads else "gives": None if "any" in kinds else kinds,
        "values": values or None,
    }
    if reads:
        facts["default"] = schema.get("default")
        facts["range"] = [_range(b) for b in valued if _range(b) != [None, None]] or None
        for fact, ends in _BOUNDS.items():
            facts[fact] = [[b.get(end) for end in ends] for b in valued if b.keys() & ends] or None
        rules = [f"{key} {b[key]}" for b in valued for key in ("pattern", "format", "multipleOf") if key in b]
        closed = any(branch.get("additionalProperties") is False for branch in valued)
        facts["rules"] = rules + ["no other keys"] * closed or None
    for branch in valued:
        _add_parts(surface, path, branch, named, reads)


def _kinds(branch):
    kind = branch["$ref"].rpartition("/")[2] if "$ref" in branch else branch.get("type", "any")
    return ["integer", "number"] if kind == "number" else [kind] if isinstance(kind, str) else kind


def _range(branch):
    low, high = branch.get("minimum"), branch.get("maximum")
    if "exclusiveMinimum" in branch:
        low = math.nextafter(branch["exclusiveMinimum"], math.inf)
    if "exclusiveMaximum" in branch:
        high = math.nextafter(branch["exclusiveMaximum"], -math.inf)
    return [low, high]


def _add_parts(surface, path, branch, named, reads):
    if "$ref" in branch:
        name = branch["$ref"].rpartition("/")[2]
        if (top := (f"{'request' if reads else 'response'} {name}",)) not in surface:
            _add(surface, top, named[name], named, reads)
    for name, member in branch.get("properties", {}).items():
        _add(surface, (*path, name), member, named, reads)
        surface[*path, name]["required" if reads else "always"] = name in branch.get("required", ()) or None
    inner = {f"[{place}]": item for place, item in enumerate(branch.get("prefixItems", ()))}
    inner |= {"[]": branch.get("items"), "{}": branch.get("additionalProperties")}
    for name, part in inner.items():
        if isinstance(part, dict):
            _add(surface, (*path, name), part, named, reads)
