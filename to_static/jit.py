"""Paddle's names for the decorator, its switch, and saving and loading programs."""

from to_static.function.decorator import not_to_static, to_static
from to_static.function.static_function import enable_to_static
from to_static.nn.layers.loaded import TranslatedLayer
from to_static.storage.loading import load
from to_static.storage.saving import save

__all__ = ["TranslatedLayer", "enable_to_static", "load", "not_to_static", "save", "to_static"]
