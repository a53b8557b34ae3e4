"""Describe the public surface as plain data, so that one release's can be compared with another's."""

import dataclasses
import enum
import inspect
import typing

import typer.main

import fastregions as fr


def _parameters(function):
    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        is_plain = value is None or isinstance(value, bool | int | float | str | tuple | slice)
        return repr(value) if is_plain else "object"

    return [
        [parameter.name, parameter.kind.name, default(parameter.default)]
        for parameter in inspect.signature(function).parameters.values()
    ]


def python_surface():
    """Each public name and member, with its parameters if it can be called."""
    surface = {}
    for name in fr.__all__:
        item = getattr(fr, name)
        is_error = inspect.isclass(item) and issubclass(item, Exception)
        surface[name] = _parameters(item) if callable(item) and not is_error else None
        if is_error:
            surface |= {f"{name} is {base.__name__}": None for base in item.__mro__[1:]}
        elif inspect.isclass(item):
            fields = (
                [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
            )
            for member in {*fields, *dir(item)}:
                value = getattr(item, member, None)
                if not member.startswith("_"):
                    surface[f"{name}.{member}"] = _parameters(value) if inspect.isroutine(value) else None
    return surface


def _choices(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, enum.Enum):
        return [member.value for member in annotation]
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def command_surface(app):
    """Each command's arguments and flags."""
    surface = {}
    for name, command in typer.main.get_command(app).commands.items():
        signature = inspect.signature(command.callback)
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
        for position, argument in enumerate(arguments):
            surface[f"{name} argument {position}"] = {"nargs": argument.nargs, "required": argument.required}
        for option in options:
            for flag in [*option.opts, *option.secondary_opts]:
                surface[f"{name} {flag}"] = {
                    "nargs": 0 if option.is_flag else option.nargs,
                    "required": option.required,
                    "multiple": option.multiple,
                    "default": str(option.default),
                    "choices": _choices(signature.parameters[option.name].annotation),
                }
    return surface
