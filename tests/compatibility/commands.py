"""Every command and its parameters, as the command line's parser has them."""

from functools import cache

from ddcos.cli.catalogue import catalogue
from ddcos.cli.parsers import parser_of


def walk(name, parser):
    yield name, parser
    for word, child in getattr(parser, "commands", {}).items():
        yield from walk(f"{name} {word}", child)


@cache
def parsers():
    """By the words after `ddcos`, groups included."""
    return {
        name: found for entry in catalogue().values() for name, found in walk(entry.name, parser_of(entry))
    }


def is_option(parameter):
    return parameter.param_type_name == "option"


def spellings(parameter):
    return [*parameter.opts, *parameter.secondary_opts]


def type_and_choices(parameter):
    """Choices are None where any value of the type will do."""
    described = parameter.type_descriptor
    if described.is_choice:
        return "str", [str(getattr(choice, "value", choice)) for choice in described.choices]
    return parameter.bare_type().removeprefix("list[").removesuffix("]").lower(), None


def repeats(parameter):
    return parameter.multiple or parameter.nargs == -1


def default_of(parameter):
    default = getattr(parameter.default, "value", parameter.default)
    if default is None or default is False or default in ("", [], ()):
        return None
    return default if isinstance(default, int | float) else str(default)


def describe(commands):
    surface = {}
    for name, parser in commands.items():
        surface[(name,)] = {}
        for place, parameter in enumerate([each for each in parser.params if not is_option(each)], 1):
            surface[name, f"argument {place}"] = _facts(parameter)
        for parameter in filter(is_option, parser.params):
            for spelling in spellings(parameter):
                # A second name for a flag that is needed already asks for nothing new.
                first = parameter.opts[0]
                surface[name, spelling] = _facts(parameter) if spelling == first else {"as": first}
    return surface


def _facts(parameter):
    kind, choices = type_and_choices(parameter)
    bounded = parameter.min is not None or parameter.max is not None
    return {
        "type": kind,
        "values": choices,
        "range": [[parameter.min, parameter.max]] if bounded else None,
        "default": default_of(parameter),
        "required": parameter.required or None,
        "repeats": repeats(parameter) or None,
        "variable": parameter.envvar,
    }
