# outlierd's configuration, with every value at its default. Your own file needs only the keys that it changes.
# Durations are written 90s, 5m, 6h or 2d. Paths are relative to this file.
# A secret is written {env: NAME}, {file: PATH} or {credential: NAME}. See docs/configuration.md.

# The clock that daily and weekly habits follow, such as Europe/Berlin.
timezone: UTC

# Where `watch` keeps its state. The daemon's is in Kafka.
# state_dir: /var/lib/outlierd

kafka:
  # Bootstrap addresses, as host:port.
  brokers: ['localhost:9092']
  # The topic to watch, or a list of them.
  metrics_topic: metrics
  # Where incidents are published.
  alerts_topic: anomalies
  # If set, every sample's score is published here.
  scores_topic: null
  # Workers of one group share the work. Internal topics bear its name.
  group: outlierd
  # True if each host keeps to one input partition: alerts come sooner and reading scales out.
  keyed: false
  # exactly-once, or at-least-once where transactions are not allowed.
  delivery: exactly-once
  # kafka-python, or the faster confluent, which is an optional extra.
  client: kafka-python
  # The most workers that can share the scoring. Fixed at the group's first start.
  partitions: 6
  # The most hosts with models in each of those partitions. It bounds memory.
  hosts_per_partition: 10000
  # How long a worker may be unheard before others take over its hosts.
  session_timeout: 10s
  # About how often each host's models are saved to Kafka.
  snapshot_interval: 30m
  # Encryption. The brokers' certificates and names are always verified.
  tls:
    # Encrypt connections. Unset: on if any file below is named.
    enabled: null
    # PEM file of authorities to trust. Unset: the system's.
    ca: null
    # PEM client certificate, if the brokers ask for one.
    certificate: null
    # PEM private key of that certificate.
    key: null
    # Password of that key, if it has one. A secret.
    key_password: null
  # Logging in. It is off unless a username or a region is given.
  sasl:
    # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.
    mechanism: SCRAM-SHA-512
    # Log in as this user, or with OAUTHBEARER, this client id.
    username: null
    # That user's password, or that client's secret. A secret.
    password: null
    # For OAUTHBEARER: the token endpoint, for client credentials.
    token_url: null
    # PEM file of authorities to trust there. Unset: the system's.
    token_ca: null
    # For OAUTHBEARER: the scope to ask for.
    scope: null
    # For OAUTHBEARER: SASL extensions, sent with the token.
    extensions: {}
    # For AWS_MSK_IAM: the cluster's region, such as eu-west-1.
    region: null

http:
  # Address of the page, API and probes. If the port is 0 or taken, a free one is used.
  listen: '127.0.0.1:9464'
  # Password for everything but /healthz and /readyz. Required to listen beyond loopback. A secret.
  token: null
  # The page's address as people reach it, for the links in alerts. Unset: from `listen`.
  public_url: null
  # How long an incident and its chart are kept after its end.
  history: 30d

input:
  # `auto` recognises each record; or native, telegraf, otlp, metricbeat, collectd, prometheus, or a mapping of
  # yours.
  format: auto
  # The hosts' tags to carry into events, such as team or environment.
  labels: []
  # The tags that can name a host's group. The first that it has counts.
  group_by: [role, k8s.deployment.name, k8s.statefulset.name, k8s.daemonset.name, kubernetes.deployment.name, deployment, app, service]
  # How long to wait for the rest of an agent's tick.
  lateness: 15s
  # Additions to an agent's mapping, under its name, or your own JSON layout under a new name.
  mappings: {}

files:
  # A table's time column. Unset: found by name or content.
  time_column: null
  # A table's host column. Unset: found by name.
  host_column: null
  # Whether a CSV file writes 1.5 or 1,5. Unset: taken from the file's numbers. One of `point`, `comma`.
  decimal: null
  # How to read 01/02/2026 in a CSV file. Unset: taken from the file's dates. One of `day_first`, `month_first`.
  date_order: null

detection:
  # The score that pages: the one sensitivity setting. Higher is quieter.
  threshold: 1.0
  # Samples that a host is learned from before it can page.
  warm_up: 150
  # How long a change lasts before it is the new normal.
  accept_after: 6h
  # A host is silent after this long, or five intervals if longer.
  silent_after: 3m
  # How long a silence lasts before it ends as `retired`.
  retire_after: 1d
  # How long a retired host's models are kept.
  forget_after: 7d
  # Rules by metric name or pattern. Later matches win.
  metrics: {}
  # More metrics, each a formula over the others, such as `cpu / traffic`.
  derived: {}
  # `textbook` is plain windowed LOF and reconstruction error against fixed thresholds. One of `default`,
  # `textbook`.
  preset: default
  textbook:
    # With the `textbook` preset, the raw LOF that is anomalous.
    lof: 3.0
    # With the `textbook` preset, the mean squared error that is anomalous.
    error: 0.25
  # Of each detector in the score. `outlierd tune` fits them.
  weights:
    # The distance from the expected values.
    jump: 0.5
    # Metrics that move unlike they do together.
    correlation: 0.69
    # Values beyond all of the last ten days.
    record: 0.13
    # Values that stay beyond their usual ranges.
    drift: 0.23
    # Steps that stay larger than usual.
    unrest: 1.1
    # The local outlier factor. With 0, a changed rhythm goes unseen.
    lof: 0.57
    # The reconstruction error. With 0, a broken relation goes unseen.
    autoencoder: 1.9
  # Any of the settings above `preset`, by host pattern or `group=PATTERN`. Later matches win.
  hosts: {}

detectors:
  # The local outlier factor.
  lof:
    # Normal points that each host's LOF remembers.
    window: 512
    # How many nearest points a sample is compared with (k).
    neighbours: 6
    # The R-tree: compiled `array`, or the far slower `rtree` package. Scores are the same.
    index: array
  # The online autoencoder.
  autoencoder:
    # Units in the hidden layer of each host's autoencoder.
    hidden: 8
  # Add a Gaussian for each metric, learned online for each host.
  gaussian: false
  # Add a Gaussian with full covariance, learned likewise.
  multivariate_gaussian: false
  # Files from `outlierd fit`. A classifier names faults; others score.
  models: []
  # River detectors or your own classes, each under a name that you choose.
  plugins: {}

notify:
  # Whom the daemon tells, each under a name of your choice.
  receivers: {}
  # How long a page waits, in case it turns out to be one of many at once.
  wait: 30s
  # How long after catching up on history the incidents that are still open are paged.
  history_wait: 1m
  # How long after a fleet incident ends its hosts that are still in trouble are paged.
  straggler_wait: 5m
