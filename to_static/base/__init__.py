"""Older Paddle programs import `ParamAttr` from here."""
