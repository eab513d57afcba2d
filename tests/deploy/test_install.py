"""Installed copies run outside the checkout. They borrow this environment's libraries, so nothing is downloaded."""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, need


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds the working tree's source."""
    folder, git = tmp_path_factory.mktemp("clone"), need("git")
    for name in ("outlierd", "monitor", "detectors"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run(git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """An environment that sees our libraries, but not the checkout."""
    libraries = tmp_path_factory.mktemp("libraries")
    for entry in os.scandir(site.getsitepackages()[0]):
        if "outlierd" not in entry.name and not entry.name.startswith(("pip", "setuptools")):
            (libraries / entry.name).symlink_to(entry.path)
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_COMPILE": "0"}  # 0 turns it off
    return os.environ | pip | {"PYTHONPATH": str(libraries), "PYTHON": sys.executable, "TORCH_INDEX": ""}


def assert_runs(command, folder, env):
    (folder / "web-1.csv").write_text("timestamp,cpu\n1767607200,41.5\n")
    assert "replay" in run(command, "--help", cwd=folder, env=env)
    assert json.loads(run(command, "parse", "web-1.csv", cwd=folder, env=env))["cpu"] == 41.5


def test_the_script_installs_the_wheel_and_keeps_the_configuration(clone, offline, tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, clone)
    [wheel] = tmp_path.glob("*.whl")
    source = {str(path.relative_to(clone)) for path in clone.glob("[omd]*/**/*") if path.is_file()}
    assert source <= set(zipfile.ZipFile(wheel).namelist())

    root = tmp_path / "root"
    settings = root / "etc/outlierd/config.yaml"
    settings.parent.mkdir(parents=True)
    settings.write_text("timezone: CET\n")
    run(ROOT / "deploy/install", "--root", root, "--package", wheel, env=offline, umask=0o077)
    assert settings.read_text() == "timezone: CET\n"
    assert (root / "etc/outlierd/environment").stat().st_mode & 0o777 == 0o600
    assert (root / "opt/outlierd/bin").stat().st_mode & 0o005 == 0o005
    for unit in ("outlierd", "outlierd-collect"):
        assert "ExecStart=/opt/outlierd/bin/outlierd " in (root / f"etc/systemd/system/{unit}.service").read_text()
    assert_runs(root / "usr/local/bin/outlierd", tmp_path, offline)
    where = run(root / "opt/outlierd/bin/python", "-c", "import outlierd; print(outlierd)", cwd=tmp_path, env=offline)
    assert str(root) in where


def test_the_script_installs_from_a_git_url(clone, offline, tmp_path):
    run(ROOT / "deploy/install", "--root", tmp_path, "--package", f"git+file://{clone}", env=offline)
    assert (tmp_path / "etc/outlierd/config.yaml").read_text() == (ROOT / "config.yaml").read_text()
    assert_runs(tmp_path / "usr/local/bin/outlierd", tmp_path, offline)
