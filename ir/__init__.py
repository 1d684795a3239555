"""The intermediate representation: SSA values in structured blocks."""

from to_static.ir import ops
from to_static.ir.analysis.verifier import InvalidProgram, verify
from to_static.ir.builder import Builder, bind, building, current_builder
from to_static.ir.core import PRIMITIVES, Attributes, Block, Constant, Kind
from to_static.ir.core import Location, Operation, Primitive, Program, Value
from to_static.ir.devices import Device, Devices, device_of, is_device_array, moved
from to_static.ir.errors import ConversionError, at_location, place_name
from to_static.ir.structured import Body, Composite, If, Loop
from to_static.ir.text.parser import parse_program
from to_static.ir.text.pictures import Picture
from to_static.ir.text.printer import print_program
from to_static.ir.types import BOOL, FLOAT32, FLOAT64, INT64, ArrayType, ListType, RefType, is_half, is_inexact
