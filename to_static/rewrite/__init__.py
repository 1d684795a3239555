"""Rewrites Python functions so that each construct calls an operator.

The operators are the attributes of one object, `_ts`, and the methods of the frame that `_ts.enter`
returns for each call; `tracing` supplies them. A run of statements becomes a nested function, a *block*.
A variable is handed over as `lambda: x`, which is never called: its closure holds the cell.
"""

from to_static.rewrite.convert import can_be_pushed, convert, is_block, is_local_function, is_rewritten, origin_of
from to_static.rewrite.convert import may_jump_out, rewritten_source, stepping, suits_a_loop, suits_a_machine
from to_static.rewrite.generators import CONSUMER, RECEIVER
from to_static.rewrite.source import SourceUnavailable, file_of, nested_code
from to_static.rewrite.source import remember_source, remember_texts, source_text
