"""What a program can say about itself: its ranges, and the region to record."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._agent import AGENT, is_being_compiled

Function = TypeVar("Function", bound=Callable[..., Any])


class range:
    """Names the GPU work that is launched in a `with` block, or in each call of a function.

    One object can be entered again, also from inside itself and on other threads. A decorated
    generator or async function is in its range only while it runs, and so are its own blocks.
    Outside `gpuscope record` it does nothing.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'gpuscope.range takes a name, as in range("step"), and not {type(name).__name__}')
        self._name = name

    def __enter__(self) -> None:
        if AGENT is not None and not is_being_compiled():
            AGENT.begin(id(self), _encode(self._name))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if AGENT is not None and not is_being_compiled():
            AGENT.end(id(self))

    def __call__(self, function: Function) -> Function:
        import inspect

        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(self(function.__func__))
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"gpuscope.range decorates functions and methods, and not {function!r}")
        # Any other callable always becomes a function, so that recording does not change its type.
        if AGENT is None and inspect.isfunction(function):
            return function

        from ._resumable import wrap_if_resumable

        name = _encode(self._name)

        # Spelt out, since `with self` costs twice as much.
        def call(*arguments: Any, **keywords: Any) -> Any:
            if AGENT is None or is_being_compiled():
                return function(*arguments, **keywords)
            AGENT.begin(id(self), name)
            try:
                return function(*arguments, **keywords)
            finally:
                AGENT.end(id(self))

        wrapper = wrap_if_resumable(function, name) or call
        # torch.compile allows each code object only a few versions, which all wrappers would share.
        wrapper.__code__ = wrapper.__code__.replace()
        return cast(Function, functools.wraps(function)(wrapper))


def _encode(name: str) -> bytes:
    return name.replace("\0", "\\0").encode("utf-8", "backslashreplace")


class recording:
    """Under `gpuscope record --paused`, this process records while any thread is in such a block.

    Otherwise it does nothing.
    """

    __slots__ = ()

    def __enter__(self) -> None:
        if AGENT is not None:
            AGENT.enter_region()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if AGENT is not None:
            AGENT.leave_region()
