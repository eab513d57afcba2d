"""Commands and scripts in processes that are forked from a warm one, since loading torch and kernels takes seconds."""

import contextlib
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import time

from monitor.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preload"])


class Fork:
    """The usual parts of Popen, for `outlierd ...` or a Python script. The outputs are paths, to which it appends."""

    def __init__(self, args, stdout, stderr, env=None, cwd=None, input=b""):
        self.args = list(map(str, args))
        env = dict(os.environ if env is None else env)
        outputs = [os.path.abspath(each) for each in (stdout, stderr)]  # noqa: PTH100
        self._process = _FORKS.Process(target=_run, args=(self.args, env, cwd, input, outputs))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(args, env, cwd, text, outputs):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # even if pytest is a background job, and ignores it
    os.chdir(cwd or ".")
    reading, writing = os.pipe()
    os.dup2(reading, 0)
    sys.stdin = os.fdopen(0)
    threading.Thread(target=_feed, args=(writing, text), daemon=True).start()
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = args
    if args[0].endswith(".py"):
        sys.path.insert(0, "")
        runpy.run_path(args[0], run_name="__main__")
    else:
        main(args[1:], "outlierd")


def _feed(descriptor, text):
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.write(text)
