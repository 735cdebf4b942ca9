import subprocess
import sys


def test_loading_the_signer_leaves_the_recursion_limit_alone():
    script = (
        "import sys, django; django.setup(); before = sys.getrecursionlimit();"
        "import resources.types.web3.sending; sys.exit(sys.getrecursionlimit() != before)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
