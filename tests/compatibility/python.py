"""The surface of Python modules: what their public names are, and how they are called and built."""

import enum
import inspect
import re
from functools import cached_property

import msgspec

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def describe(module, names=None):
    """`names` are those that the module promises; by default, the classes and functions that it defines."""
    top = (module.__name__,)
    surface = {top: {}}
    for name, thing in vars(module).items():
        own = getattr(thing, "__module__", None) == module.__name__ and not name.startswith("_")
        if name in names if names else own:
            (_add_class if inspect.isclass(thing) else _add_call)(surface, (*top, name), thing)
    return surface


def _add_class(surface, path, cls):
    if issubclass(cls, enum.Enum):
        surface[path] = {"values": [f"{member.name}={member.value}" for member in cls]}
        return
    protocol = getattr(cls, "_is_protocol", False)
    if protocol or issubclass(cls, Exception):
        surface[path] = {}
    else:
        _add_call(surface, path, cls)
    bases = [base.__name__ for base in cls.__mro__[1:] if base.__module__.startswith("ddcos")]
    surface[path]["has"] = [name for name in bases if not name.startswith("_")] or None
    if issubclass(cls, msgspec.Struct):  # these also travel between agents, and to remote chips
        surface[path] |= {"array": cls.__struct_config__.array_like or None, "tag": cls.__struct_config__.tag}
    for name, member in vars(cls).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | cached_property):
            surface[*path, f".{name}"] = {}
        elif inspect.isroutine(member):
            _add_call(surface, (*path, f".{name}"), getattr(cls, name))
            surface[*path, f".{name}"]["required"] = protocol or None  # every back end must have it


def _add_call(surface, path, function):
    signature = inspect.signature(function)
    surface[path] = {
        "async": inspect.iscoroutinefunction(function) or None,
        "returns": None if inspect.isclass(function) else _annotation(signature.return_annotation),
    }
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        plain = isinstance(each.default, str | int | float | tuple)
        surface[*path, each.name] = {
            "place": place if each.kind <= each.VAR_POSITIONAL else None,
            "type": _annotation(each.annotation),
            "default": repr(each.default) if plain else None,
            "required": (each.default is each.empty and each.kind not in _VARIADIC) or None,
        }


def _annotation(annotation):
    """Without the modules that its names come from, which may move."""
    if annotation is inspect.Signature.empty:
        return None
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)", "", text)
