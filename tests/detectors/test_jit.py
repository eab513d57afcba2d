import subprocess
import sys

CALLER = "from detectors.jit import kernel\nfrom callee import f\n@kernel\ndef g():\n    return f() + 1\n"
CALLEE = "from detectors.jit import kernel\n@kernel\ndef f():\n    return {}\n"


def test_a_cached_kernel_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    def run(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        code = "from caller import g; print(g(), g.stats.cache_hits.total())"
        return subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_a_cache_that_names_a_module_that_is_gone_is_ignored(tmp_path):
    for module in ("old", "new"):
        (tmp_path / f"{module}.py").write_text("import collections\nPair = collections.namedtuple('Pair', 'a b')\n")
        source = f"from detectors.jit import kernel\nfrom {module} import Pair\n@kernel\ndef f(p): return p.b\n"
        (tmp_path / "user.py").write_text(source)
        code = "from user import *; print(f(Pair(1, 2)))"
        assert subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, text=True) == "2\n"
        (tmp_path / f"{module}.py").unlink()
