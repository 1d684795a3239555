"""Built-ins, the standard library, and the way for any other call that is not the user's."""

from to_static.python_api.library import collection_functions as collection_functions
from to_static.python_api.library import operator_functions as operator_functions
