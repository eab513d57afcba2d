"""Boots a Debian image under qemu, runs deploy/install in it, and shows the units at work. It needs root.

The broker and the receiver of pages run outside the guest, on this machine's loopback.
"""

import argparse
import platform
import re
import shutil
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.measure import table
from monitor.demo import Fault, Simulation
from tests.daemon.rig import Rig, lines
from tests.notify.conftest import serving
from tests.support import ROOT, Broker, Process, need

STEPS = ["installed", "ready", "reloaded", "restarted by the watchdog", "paged", "collecting", "stopped"]
# Besides the system itself, the libraries that a Python built from source links to.
PACKAGES = "systemd-sysv,udev,dbus,linux-image-amd64,iproute2,procps,curl,libsqlite3-0,libffi8,libexpat1,libstdc++6"
HOST = "10.0.2.2"  # this machine's loopback, as qemu's guest sees it
UNIT = """[Unit]
After=multi-user.target
[Service]
ExecStart=/trial/guest.sh
StandardOutput=file:/dev/ttyS0
StandardError=inherit
"""


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def bootstrap(root: Path) -> None:
    """This machine's release, so that its Python runs in the guest."""
    if not (root / "boot").exists():
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        run(need("debootstrap"), "--variant=minbase", f"--include={PACKAGES}", release, root)
    if not (root / "opt/python").exists():
        unwanted = shutil.ignore_patterns("site-packages", "test")
        shutil.copytree(sys.base_prefix, root / "opt/python", symlinks=True, ignore=unwanted)


def make_image(root: Path, image: Path, rig: Rig, hook_port: int) -> None:
    trial = root / "trial"
    shutil.rmtree(trial, ignore_errors=True)
    shutil.copytree(ROOT / "deploy", trial / "deploy")
    for path in (ROOT / "config.yaml", Path(__file__).with_name("guest.sh")):
        shutil.copy(path, trial)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", trial, ROOT)
    notify = {"receivers": {"hook": {"type": "webhook", "url": f"http://{HOST}:{hook_port}"}}, "wait": 0}
    (trial / "guest.yaml").write_text(yaml.safe_dump({"kafka": rig.sections["kafka"], "notify": notify}))
    (trial / "kafka-port").write_text(rig.broker.rpartition(":")[2])
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
    (root / "etc/resolv.conf").write_text("")
    (root / "etc/systemd/system/trial.service").write_text(UNIT)
    image.unlink(missing_ok=True)
    run(need("mkfs.ext4"), "-q", "-d", root, image, "4G")


def boot(root: Path, image: Path, log: Path, accelerator: str) -> Process:
    [kernel], [initrd] = (root / "boot").glob("vmlinuz-*"), (root / "boot").glob("initrd.img-*")
    options = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.wants=trial.service"
    return Process(
        need("qemu-system-x86_64"),
        *("-accel", accelerator, "-cpu", "max", "-m", "4G", "-nographic", "-no-reboot"),
        *("-kernel", kernel, "-initrd", initrd, "-append", f"{options} systemd.mask=serial-getty@ttyS0.service"),
        *("-drive", f"file={image},format=raw,if=virtio", "-nic", "user,model=virtio-net-pci"),
        *("-virtfs", f"local,path={site.getsitepackages()[0]},mount_tag=libraries,security_model=none,readonly=on"),
        log=log,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep Debian's files for the next run, and logs")
    parser.add_argument("--accel", default="tcg", help="qemu's accelerator; kvm is much faster, where it works")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "kafka") as broker, serving() as hook:
        folder = (options.keep or Path(name)).resolve()
        bootstrap(root := folder / "root")
        with Rig(broker.address, name, inputs=1, kafka={"partitions": 1}) as rig:
            make_image(root, image := folder / "guest.img", rig, hook.server_port)
            (folder / "console.out").unlink(missing_ok=True)
            with boot(root, image, folder / "console", options.accel) as guest:
                while guest.poll() is None and "trial: restarted" not in guest.output:
                    time.sleep(1)
                fleet = Simulation(2, start=time.time() - 400 * 60, faults=[Fault("runaway", 0, 397, 100)])
                rig.publish(lines(fleet.samples(0, 400)))
                guest.wait()
        shown = dict.fromkeys(STEPS, False) | dict.fromkeys(re.findall(r"trial: ([a-z ]+)", guest.output), True)
        shown["paged"] &= any(body["url"].startswith("https://reloaded.example") for body in hook.bodies)
        table(["Step", "Shown"], ([step, "yes" if done else "NO"] for step, done in shown.items()))
        if not all(shown.values()):
            sys.exit(guest.log + guest.output[-8000:])


if __name__ == "__main__":
    main()
