"""Showing a command's settings as the keywords of its function, in `help` and in editors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from keras_reid.settings.schema import Given

F = TypeVar("F", bound=Callable[..., Any])


def takes(schema: type[BaseModel], **others: str) -> Callable[[F], F]:
    """Name a schema's settings in place of a function's `**values`, and add their descriptions to its docstring.

    `others` describe the function's arguments that are not settings.
    """
    fields = schema.model_fields | {name: FieldInfo(description=text) for name, text in others.items()}

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        keywords = [_keyword(*item) for item in schema.model_fields.items() if item[0] not in signature.parameters]
        function.__signature__ = signature.replace(parameters=own + keywords)
        described = [line for p in own + keywords for line in _described(p.name, fields[p.name])]
        text, heading, sections = inspect.cleandoc(function.__doc__).partition("\n\nReturns:")
        function.__doc__ = "\n    ".join([f"{text}\n\nArgs:", *described]) + heading + sections
        function.settings = schema
        return function

    return decorate


def given_type(field: FieldInfo) -> Any:
    """Return the type that Python callers may pass for a setting."""
    if given := [mark.type for mark in field.metadata if isinstance(mark, Given)]:
        return given[0]
    if isinstance(field.default, BaseModel):
        return Mapping[str, Any]
    if get_origin(field.annotation) is list:
        [item] = get_args(field.annotation)
        return Sequence[get_args(item)[0] if get_origin(item) is Annotated else item] | str  # type: ignore[misc]
    return field.annotation


def _keyword(name: str, field: FieldInfo) -> inspect.Parameter:
    default = {} if isinstance(field.default, BaseModel) else field.default
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else default,
        annotation=given_type(field),
    )


def _described(name: str, field: FieldInfo) -> list[str]:
    inner = type(field.default).model_fields if isinstance(field.default, BaseModel) else {}
    return [f"{name}: {field.description}.", *(f"    {line}" for item in inner.items() for line in _described(*item))]
