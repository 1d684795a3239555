"""The tracer: it follows values of any kind through branches and loops, and records a program."""

from to_static.tracing.control.branches import branch, each_option, settle, trace_path
from to_static.tracing.control.jumps import RUNNING, Variables
from to_static.tracing.exports import Exporter
from to_static.tracing.faults import ends_trace
from to_static.tracing.forms import DeadForm, NumericForm, identical
from to_static.tracing.heap import Record
from to_static.tracing.journal import Slot
from to_static.tracing.markers import Arguments, Function, Keywords, NeedsConcrete, Staged, Thunk
from to_static.tracing.ownership import Role, declare, is_untraced_class, is_users_class, package_of
from to_static.tracing.packing import Packer, Unpacker
from to_static.tracing.protocol import Family, Form, Indexed, Parts, family, family_of, ir_value_of, parts_of
from to_static.tracing.runs import HAS_ACTED, HAS_RAISED, Maker, Objects, Run
from to_static.tracing.scalars import PYTHON_DTYPES, StagedScalar, StandIn, is_number, number_value, scalar, weakness
from to_static.tracing.trace import Policy, current_trace, in_scope
from to_static.tracing.tracebacks import ORIGIN

declare(__name__, Role.TRACER)
