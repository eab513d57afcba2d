# How each agent's series become metrics. input.mappings is laid over this, in the same form.

# Bytes are counted where they leave the host: on devices with the names that Linux gives to hardware. Bridges, bonds,
# volumes and the like can have any name. Only a host with no such device counts all that are not known to be virtual.
devices:
  - &network_cards [
      "eth[0-9]*", "en[0-9]*", "en[dops][0-9]*", "en[xX]*", "em[0-9]*", "p[0-9]*p[0-9]*", "wl*", "ww*", "ib[0-9ops]*",
    ]
  - &parts_of_cards ["*.*", "*:*"]  # VLANs and aliases
  - &virtual_interfaces [
      lo, lo0, "Loopback*", all, "*.*", "bond*", "team*", "*br[0-9]*", "br*", "vlan*", "docker*", "podman*",
      "veth*", "vEthernet*", "vnet*", "tap*", "tun*", "wg*", "tailscale*", "ifb*", "dummy*", "cni*", "cali*", "cilium*",
      "lxc*", "flannel*", "vxlan*", "kube-*", "eni*", "gke*", "azv*", "ovs-*", "fwln*", "fwpr*",
    ]
  - &drives ["[shv]d[a-z]", "[shv]d[a-z][a-z]", "xvd[a-z]", "xvd[a-z][a-z]", "nvme*n*", "mmcblk[0-9]", "rbd[0-9]*"]
  - &parts_of_disks [
      "[shv]d*[0-9]", "xvd*[0-9]", "nvme*p[0-9]*", "nvme*c[0-9]*", "mmcblk*p[0-9]*", "rbd*p[0-9]*",
      "dm-*", "md*", "loop*", "ram*", "zram*", "zd[0-9]*",
    ]
  # With NVMe multipath, a kernel counts on the paths, and some count on the namespace as well.
  - &nvme_paths ["nvme*c[0-9]*"]

# Disk space is what df shows: used, over used and available. It is rounded, so that a quiet disk does not look stuck.
# Images are always full, and a share would page once for each host that mounts it.
filesystems:
  - &not_disks [
      tmpfs, devtmpfs, devfs, ramfs, rootfs, hugetlbfs, proc, procfs, sysfs, "cgroup*", efivarfs, nsfs, autofs, nullfs,
      overlay, aufs, squashfs, erofs, cramfs, iso9660, cd9660, udf, UDF, CDFS,
      "nfs*", cifs, "smb*", ceph, glusterfs, lustre, 9p, virtiofs, vboxsf, fuse, "fuse.*",
    ]

# Series are named measurement.field. Neither of Telegraf's formats says which fields are counters.
telegraf:
  host: host
  series:
    idle: {name: cpu.usage_idle, where: {cpu: cpu-total}}
    core_idle: {name: cpu.usage_idle, unless: {cpu: cpu-total}, combine: mean}
    available: {name: mem.available_percent}  # used_percent changed its meaning in 1.36
    network:
      name: [net.bytes_recv, net.bytes_sent]
      kind: counter
      where: {interface: *network_cards}
      unless: {interface: *parts_of_cards}
    any_network:
      name: [net.bytes_recv, net.bytes_sent]
      kind: counter
      unless: {interface: *virtual_interfaces}
    load1: {name: system.load1}
    disks:
      name: [diskio.read_bytes, diskio.write_bytes]
      kind: counter
      where: {name: *drives}
      unless: {name: *parts_of_disks}
    paths:
      name: [diskio.read_bytes, diskio.write_bytes]
      kind: counter
      where: {name: *nvme_paths}
    any_disks:
      name: [diskio.read_bytes, diskio.write_bytes]
      kind: counter
      unless: {name: *parts_of_disks}
    fs_used_percent: {name: disk.used_percent, each: path, combine: max, unless: {fstype: *not_disks, mode: ro}}
  metrics:
    cpu: [100 - idle, 100 - core_idle]
    memory: 100 - available
    traffic: [network, any_network]
    load: load1
    disk: ["max(disks, paths)", disks, any_disks]
    disk_used_percent: round(fs_used_percent, 1)

# The host_metrics receiver. Its records say which sums are counters.
otlp:
  host: [k8s.node.name, host.name, host.id]  # in a pod, host.name is the pod's
  series:
    busy: {name: [system.cpu.time, cpu.time], unless: {state: [idle, guest, guest_nice]}}  # user includes the guests
    idle: {name: [system.cpu.time, cpu.time], where: {state: idle}}
    idle_share: {name: [system.cpu.utilization, cpu.utilization], where: {state: idle}, combine: mean}
    busy_share: {name: [system.cpu.utilization, cpu.utilization], where: {state: ""}, combine: mean}
    used_share: {name: system.memory.utilization, where: {state: used}}
    used: {name: system.memory.usage, where: {state: used}}
    # The slab states overlap these. Since 0.137 `used` and `cached` overlap as well, by the shared memory.
    unused: {name: system.memory.usage, where: {state: [free, buffered, buffers, cached, inactive]}}
    memory_shared: {name: system.memory.linux.shared}
    memory_available: {name: [system.memory.linux.available, system.linux.memory.available], combine: max}
    limit: {name: system.memory.limit}
    network:
      name: system.network.io
      where: {device: *network_cards}
      unless: {device: *parts_of_cards}
    any_network:
      name: system.network.io
      unless: {device: *virtual_interfaces}
    load1: {name: system.cpu.load_average.1m}
    disks:
      name: system.disk.io
      where: {device: *drives}
      unless: {device: *parts_of_disks}
    paths:
      name: system.disk.io
      where: {device: *nvme_paths}
    any_disks:
      name: system.disk.io
      unless: {device: *parts_of_disks}
    fs_used: &otlp_filesystem
      name: system.filesystem.usage
      each: mountpoint
      combine: max
      where: {state: used}
      unless: {type: *not_disks, mode: ro}
    fs_available: {<<: *otlp_filesystem, where: {state: free}}
    fs_used_share: {<<: *otlp_filesystem, name: system.filesystem.utilization, where: {state: [used, ""]}}
  metrics:
    cpu: [busy / (busy + idle) * 100, 100 - 100 * idle_share, 100 * busy_share]
    memory:
      - 100 * used_share
      - 100 * used / limit
      - 100 * used / (used + memory_available)
      - 100 * used / (used + unused - memory_shared)
      - 100 * used / (used + unused)
    traffic: [network, any_network]
    load: load1
    disk: ["max(disks, paths)", disks, any_disks]
    disk_used_percent: ["round(100 * fs_used / (fs_used + fs_available), 1)", "round(100 * fs_used_share, 1)"]

# Series and labels are named by their dotted paths in an event. `pct` values are fractions.
metricbeat:
  host: [host.name, beat.hostname, agent.hostname]
  time: "@timestamp"
  series:
    busy: {name: system.cpu.total.norm.pct}
    busy_cores: {name: system.cpu.total.pct}
    cores: {name: system.cpu.cores}
    used: {name: system.memory.actual.used.pct}  # system.memory.used.pct counts the page cache
    network:
      name: [system.network.in.bytes, system.network.out.bytes]
      kind: counter
      where: {system.network.name: *network_cards}
      unless: {system.network.name: *parts_of_cards}
    any_network:
      name: [system.network.in.bytes, system.network.out.bytes]
      kind: counter
      unless: {system.network.name: *virtual_interfaces}
    load1: {name: system.load.1}
    disks:
      name: [system.diskio.read.bytes, system.diskio.write.bytes]
      kind: counter
      where: {system.diskio.name: *drives}
      unless: {system.diskio.name: *parts_of_disks}
    paths:
      name: [system.diskio.read.bytes, system.diskio.write.bytes]
      kind: counter
      where: {system.diskio.name: *nvme_paths}
    any_disks:
      name: [system.diskio.read.bytes, system.diskio.write.bytes]
      kind: counter
      unless: {system.diskio.name: *parts_of_disks}
    fs_used_share:
      name: system.filesystem.used.pct
      each: system.filesystem.mount_point
      combine: max
      unless: {system.filesystem.type: *not_disks, system.filesystem.options: [ro, "ro,*"]}
  metrics:
    cpu: [100 * busy, 100 * busy_cores / cores]
    memory: 100 * used
    traffic: [network, any_network]
    load: load1
    disk: ["max(disks, paths)", disks, any_disks]
    disk_used_percent: round(100 * fs_used_share, 1)

# Series are named plugin.type.dsname. Their labels are host, plugin_instance and type_instance.
collectd:
  host: host
  series:
    # A core has 100 jiffies a second, so a far higher value is a count since boot: that host has StoreRates false.
    busy: {name: [cpu.cpu, cpu.percent], unless: {type_instance: [idle, active, guest, guest_nice]}, max_rate: 10000}
    idle: {name: [cpu.cpu, cpu.percent], where: {type_instance: idle}, max_rate: 10000}
    active: {name: cpu.percent, where: {type_instance: active}, combine: mean}
    used_percent: {name: memory.percent, where: {type_instance: used}}
    used: {name: memory.memory, where: {type_instance: used}}
    free: {name: memory.memory, where: {type_instance: free}}
    held: {name: memory.memory, unless: {type_instance: [free, available]}}
    network:
      name: [interface.if_octets.rx, interface.if_octets.tx]
      where: {plugin_instance: *network_cards}
      unless: {plugin_instance: *parts_of_cards}
    any_network:
      name: [interface.if_octets.rx, interface.if_octets.tx]
      unless: {plugin_instance: *virtual_interfaces}
    load1: {name: load.load.shortterm}
    disks:
      name: [disk.disk_octets.read, disk.disk_octets.write]
      where: {plugin_instance: *drives}
      unless: {plugin_instance: *parts_of_disks}
    paths:
      name: [disk.disk_octets.read, disk.disk_octets.write]
      where: {plugin_instance: *nvme_paths}
    any_disks:
      name: [disk.disk_octets.read, disk.disk_octets.write]
      unless: {plugin_instance: *parts_of_disks}
    # Its records do not give a filesystem's type, so those that are no disks are told by where they are mounted.
    fs_used: &collectd_filesystem
      name: [df.df_complex, df.percent_bytes]
      each: plugin_instance
      where: {type_instance: used}
      unless: {plugin_instance: [dev, "dev-*", run, "run-*", "sys-*", "proc-*", "snap-*", "var-lib-snapd-snap-*"]}
    fs_available: {<<: *collectd_filesystem, where: {type_instance: free}}
  metrics:
    cpu: [busy / (busy + idle) * 100, active]
    memory: [used_percent, 100 * used / (held + free)]
    traffic: [network, any_network]
    load: load1
    disk: ["max(disks, paths)", disks, any_disks]
    disk_used_percent: round(100 * fs_used / (fs_used + fs_available), 1)

# node_exporter. Names that end in _total, _sum, _count or _bucket are counters.
prometheus:
  host: instance
  host_suffix: ":9100"  # only the usual port, so that two targets on one machine stay apart
  replica: [prometheus_replica, replica, __replica__]
  series:
    busy: {name: node_cpu_seconds_total, unless: {mode: idle}}
    idle: {name: node_cpu_seconds_total, where: {mode: idle}}
    available: {name: node_memory_MemAvailable_bytes}
    total: {name: node_memory_MemTotal_bytes}
    network:
      name: [node_network_receive_bytes_total, node_network_transmit_bytes_total]
      where: {device: *network_cards}
      unless: {device: *parts_of_cards}
    any_network:
      name: [node_network_receive_bytes_total, node_network_transmit_bytes_total]
      unless: {device: *virtual_interfaces}
    load1: {name: node_load1}
    disks:
      name: [node_disk_read_bytes_total, node_disk_written_bytes_total]
      where: {device: *drives}
      unless: {device: *parts_of_disks}
    paths:
      name: [node_disk_read_bytes_total, node_disk_written_bytes_total]
      where: {device: *nvme_paths}
    any_disks:
      name: [node_disk_read_bytes_total, node_disk_written_bytes_total]
      unless: {device: *parts_of_disks}
    fs_size: &node_filesystem
      {name: node_filesystem_size_bytes, each: mountpoint, combine: max, unless: {fstype: *not_disks}}
    fs_free: {<<: *node_filesystem, name: node_filesystem_free_bytes}
    fs_available: {<<: *node_filesystem, name: node_filesystem_avail_bytes}
    fs_read_only: {<<: *node_filesystem, name: node_filesystem_readonly}
  metrics:
    cpu: busy / (busy + idle) * 100
    memory: 100 - 100 * available / total
    traffic: [network, any_network]
    load: load1
    disk: ["max(disks, paths)", disks, any_disks]
    # The first is undefined for a read-only filesystem. From a container, all of them may look so.
    disk_used_percent:
      - round(100 * (fs_size - fs_free) / (fs_size - fs_free + fs_available) / (1 - fs_read_only), 1)
      - round(100 * (fs_size - fs_free) / (fs_size - fs_free + fs_available), 1)
      - round(100 - 100 * fs_available / fs_size, 1)
