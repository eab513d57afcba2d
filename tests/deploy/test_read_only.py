"""As in a container whose file system cannot be written."""

import os
import shutil
import subprocess
import sys

from tests.support import ROOT


def test_it_starts_with_nowhere_to_cache_compiled_code(tmp_path):
    """Root may write anywhere, so each folder that numba would make is a file instead."""
    for package in ("monitor", "detectors"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "samples.jsonl").write_text('{"timestamp": 1767225600, "host": "a", "cpu": 1}')
    program = "import monitor.daemon.service, monitor.cli; monitor.cli.main(['parse', 'samples.jsonl'])"
    env = {"HOME": str(tmp_path / "__pycache__"), "PATH": os.environ["PATH"]}
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert '"cpu":1' in done.stdout, done.stderr
