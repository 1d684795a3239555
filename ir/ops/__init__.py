"""Checked constructors for operations. They build when a builder is active, and evaluate otherwise."""

from to_static.ir.ops.arrangements import *  # noqa: F403
from to_static.ir.ops.control import *  # noqa: F403
from to_static.ir.ops.convolution import *  # noqa: F403
from to_static.ir.ops.draws import *  # noqa: F403
from to_static.ir.ops.elementwise import *  # noqa: F403
from to_static.ir.ops.exponentials import *  # noqa: F403
from to_static.ir.ops.fourier import *  # noqa: F403
from to_static.ir.ops.indexing import *  # noqa: F403
from to_static.ir.ops.linalg import *  # noqa: F403
from to_static.ir.ops.lists import *  # noqa: F403
from to_static.ir.ops.matrix_exponential import *  # noqa: F403
from to_static.ir.ops.networks import *  # noqa: F403
from to_static.ir.ops.norms import *  # noqa: F403
from to_static.ir.ops.operators import *  # noqa: F403
from to_static.ir.ops.powers import *  # noqa: F403
from to_static.ir.ops.products import *  # noqa: F403
from to_static.ir.ops.reductions import *  # noqa: F403
from to_static.ir.ops.shapes import *  # noqa: F403
from to_static.ir.ops.signals import *  # noqa: F403
from to_static.ir.ops.sizes import *  # noqa: F403
from to_static.ir.ops.solvers import *  # noqa: F403
from to_static.ir.ops.sorting import *  # noqa: F403
from to_static.ir.ops.sparse import *  # noqa: F403
from to_static.ir.ops.special import *  # noqa: F403
from to_static.ir.ops.statistics import *  # noqa: F403
from to_static.ir.ops.ufuncs import *  # noqa: F403
