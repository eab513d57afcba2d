"""`make bench`: every timing that needs no data set, each in a process of its own."""

import subprocess
import sys

for command in "replay", "groups", "lof", "formats", "interfaces", "page", "cluster", "daemon":
    subprocess.run([sys.executable, "-m", f"benchmarks.{command}"], check=True)
