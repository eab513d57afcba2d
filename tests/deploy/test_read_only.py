"""As in a container whose file system cannot be written."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from monitor.daemon.worker import warm_up
from monitor.demo import Fault, Simulation
from tests.daemon.rig import Rig, address, await_ready, by_host, lines, status
from tests.support import OUTLIERD, ROOT, Process, need

# In a mount namespace of its own, which nothing else sees.
READ_ONLY = """
for folder in $(findmnt --list --noheadings --output TARGET --types noproc,nosysfs,nocgroup,nocgroup2,nodevpts); do
    mount -o remount,bind,ro "$folder" 2>/dev/null
done
for folder; do [ "$folder" != -- ] || break; [ ! -w "$folder" ] || exit 9; shift; done
shift && exec "$@"
"""


def test_a_whole_run_needs_no_folder_that_it_can_write(broker, tmp_path):
    """Not the code's, nor the home, working or temporary one. The kernels are compiled first, as for an image."""
    unshare = [need("unshare"), "--mount", *["--map-root-user"] * bool(os.geteuid())]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system does not allow a mount namespace")
    fleet, folders = Simulation(2, faults=[Fault("runaway", 0, 350, 30)]), [ROOT, Path.home(), tmp_path, "/tmp"]
    with Rig(broker, tmp_path, kafka={"partitions": 1}) as rig:
        warm_up(rig.config)
        rig.publish(lines(fleet.samples(0, 400)))
        command = [*unshare, "sh", "-c", READ_ONLY, "sh", *folders, "--", OUTLIERD, "run", "--config", rig.path]
        with Process(
            *command, log=tmp_path / "log", cwd=tmp_path, env={"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
        ) as worker:
            await_ready(worker)
            assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 400))) != {}
            assert status(f"{address(worker)}/") == 200
            worker.send_signal(signal.SIGHUP)
            worker.wait_for(lambda: worker.log.count("info: ready") == 2)
            assert worker.stop() == 0
    assert "error:" not in worker.log
    assert "data loaded from" in worker.output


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
