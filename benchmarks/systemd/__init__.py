"""The units under a real systemd, in a Debian guest of qemu's."""
