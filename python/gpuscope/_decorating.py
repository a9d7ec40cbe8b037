"""Puts a block around each call of a callable, and leaves the rest of it as it was."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from ._agent import AGENT

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]


def decorate(function: Any, block: Wrap, wrap: Wrap) -> Any:
    """`block` is the decorator itself. `wrap` makes a function that calls its argument inside the block."""
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(block(function.__func__))
    if isinstance(function, type):
        raise TypeError(f"{block!r} decorates functions and methods, and not {function!r}: put it on the methods")
    if not callable(function):
        hint = ": put it below the other decorator" if hasattr(function, "__get__") else ""
        raise TypeError(f"{block!r} decorates functions and methods, and not {function!r}{hint}")

    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    is_resumable = any(is_kind(function) for is_kind in kinds)
    # An object is wrapped with no recorder too, so that recording does not change its type.
    if not inspect.isfunction(function) and not is_resumable:
        return _Decorated(function, block, _with_own_code(wrap(function.__call__)))
    wrapper = wrap(function)
    if AGENT is None and inspect.isfunction(function):
        return function
    return functools.wraps(function)(_with_own_code(wrapper))


def _with_own_code(wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile allows each code object only a few versions, which all wrappers would share."""
    wrapper.__code__ = wrapper.__code__.replace()
    return wrapper


class _Decorated:
    """Stands for an object that can be called, such as a model or a function with a cache."""

    def __init__(self, inner: Any, block: Wrap, call: Callable[..., Any]) -> None:
        # Frameworks ask `inspect` whether `__call__` is async, and this hides the method below.
        vars(self).update(__wrapped__=inner, _gpuscope_block=block, __call__=call, __doc__=inner.__doc__)
        vars(self)["__module__"] = getattr(inner, "__module__", None)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__call__(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        # A deep copy of the object alone would lose the block.
        if name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """In a class it becomes a method only if the object itself would."""
        bind = getattr(type(self.__wrapped__), "__get__", None)
        bound = self.__wrapped__ if bind is None else bind(self.__wrapped__, instance, owner)
        return self if bound is self.__wrapped__ else self._gpuscope_block(bound)

    def __reduce__(self) -> str | tuple[Wrap, tuple[Any]]:
        """Where it has taken the name of a function, it is pickled by that name."""
        name: str = getattr(self, "__qualname__", "")
        try:
            if name and operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        except AttributeError:
            pass
        return self._gpuscope_block, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"{self._gpuscope_block!r}({self.__wrapped__!r})"
