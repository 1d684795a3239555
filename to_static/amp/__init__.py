"""Training in mixed precision."""

from to_static.amp.casting import auto_cast, autocast, decorate, get_autocast_dtype, is_autocast_enabled
from to_static.amp.casting import is_bfloat16_supported, is_float16_supported
from to_static.amp.scaler import GradScaler

__all__ = [
    "GradScaler", "auto_cast", "autocast", "decorate", "get_autocast_dtype", "is_autocast_enabled",
    "is_bfloat16_supported", "is_float16_supported",
]  # fmt: skip
