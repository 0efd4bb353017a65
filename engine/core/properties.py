"""A cached property that threads can compute for different objects at once."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class unlocked_cached_property(cached_property[Value]):
    """`cached_property` as it is from Python 3.12. In 3.11, all objects of a class wait on one lock.

    Two threads that ask one object at once may both compute the value, so the function must be pure.
    """

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
