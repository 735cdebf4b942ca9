"""eth-account, imported without its side effect.

Its dependency py_ecc raises the recursion limit to 100,000. Deeply nested JSON from anyone would
then overflow the C stack and kill the process, instead of raising `RecursionError`.
"""

import sys

__all__ = ["Account"]

_limit = sys.getrecursionlimit()
try:
    import py_ecc  # noqa: F401
finally:
    sys.setrecursionlimit(_limit)

from eth_account import Account  # noqa: E402
