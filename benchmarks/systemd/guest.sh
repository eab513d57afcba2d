#!/bin/sh
# Runs once in the guest, as root. Each "trial:" line on the console is a step that has been shown.
set -eu
trap 'journalctl --no-pager -n 60 -u outlierd -u outlierd-collect; systemctl poweroff --force' EXIT

await() {
    for _ in $(seq 600); do
        if "$@"; then return; fi
        sleep 1
    done
    echo "gave up on: $*"
    return 1
}
logged() { journalctl -u outlierd | grep -q "$1"; }
ready() { curl -fs -o /dev/null http://127.0.0.1:9464/readyz; }
property() { systemctl show --value -p "$1" outlierd; }
restarted() { [ "$(property NRestarts)" = 1 ] && [ "$(property SubState)" = running ]; }
paged() { curl -fs http://127.0.0.1:9464/metrics | grep -q '^outlierd_notifications_total{outcome="delivered".* [1-9]'; }
collected() { outlierd status --json | grep -q '"name": "guest"'; }

ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
mkdir -p /srv/libraries
mount -t 9p -o ro,trans=virtio,cache=loose,msize=1048576 libraries /srv/libraries
# The broker tells its clients to come to 127.0.0.1.
port=$(cat /trial/kafka-port)
systemd-run --socket-property="ListenStream=127.0.0.1:$port" /lib/systemd/systemd-socket-proxyd "10.0.2.2:$port"

# The guest has no package index, so the program borrows the libraries of the host's environment.
PYTHON=/opt/python/bin/python3 PIP_NO_INDEX=1 PIP_NO_DEPS=1 /trial/deploy/install --package /trial/*.whl
echo /srv/libraries >"$(echo /opt/outlierd/lib/python3*/site-packages)/libraries.pth"
cp /trial/guest.yaml /etc/outlierd/config.yaml
# An emulated CPU needs longer to compile the detectors than the unit allows.
mkdir /etc/systemd/system/outlierd.service.d
printf '[Service]\nTimeoutStartSec=1h\n' >/etc/systemd/system/outlierd.service.d/slow.conf
systemctl daemon-reload
echo "trial: installed"

systemctl enable --now outlierd
await ready
echo "trial: ready"

first=$(property MainPID)
echo "http: {public_url: https://reloaded.example}" >>/etc/outlierd/config.yaml
systemctl reload outlierd
await logged "starting again with the new configuration"
await ready
[ "$(property MainPID)" = "$first" ]
echo "trial: reloaded"

kill -STOP "$first"
await restarted
logged "Watchdog timeout"
await ready
echo "trial: restarted by the watchdog"

await paged
echo "trial: paged"

systemctl enable --now outlierd-collect
await collected
echo "trial: collecting"

systemctl stop outlierd
[ "$(property Result)" = success ]
echo "trial: stopped"
