"""The Prometheus rules and the Grafana dashboard in deploy/."""

import json
import re
import subprocess

import yaml

from monitor.daemon.metrics import Metrics
from tests.support import ROOT, need

RULES = ROOT / "deploy/prometheus-rules.yaml"
DASHBOARD = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]

# Two hours of one worker, a value a minute.
HEALTHY = {
    "up{}": "1x120",
    "outlierd_ready{}": "1x120",
    "outlierd_records_total{}": "0+600x120",
    "outlierd_samples_total{}": "0+600x120",
    'outlierd_rejected_total{,reason="late"}': "0+1x120",
    'outlierd_rejected_total{,reason="repeated"}': "0+500x120",
    'outlierd_lag_records{,stage="router"}': "900000-5000x120",  # catching up
    "outlierd_snapshot_age_seconds{}": "1500x120",
    "outlierd_damaged_snapshots_total{}": "1x120",  # long ago
    "outlierd_retention_gaps_total{}": "0x120",
    'outlierd_kafka_errors_total{,stage="router"}': "0x100 3x20",
    'outlierd_receiver_failing{,receiver="pager"}': "0x116 1x4",
    "outlierd_quarantined_hosts{}": "0x120",
}
FAULTS = {
    None: {},
    "OutlierdDown": {"up{}": "1x100 0x20"},
    "OutlierdWorkerDown": {'up{,other="worker"}': "1x100 0x20"},
    "OutlierdNotReady": {"outlierd_ready{}": "1x100 0x20"},
    "OutlierdScoresNothing": {"outlierd_samples_total{}": "0x120"},
    "OutlierdFallingBehind": {'outlierd_lag_records{,stage="router"}': "0+100x120"},
    "OutlierdRejectsInput": {'outlierd_rejected_total{,reason="late"}': "0+60x120"},
    "OutlierdSnapshotsStale": {"outlierd_snapshot_age_seconds{}": "3600+60x120"},
    "OutlierdSnapshotDamaged": {"outlierd_damaged_snapshots_total{}": "_x100 1x20"},
    "OutlierdMissedInput": {"outlierd_retention_gaps_total{}": "0x100 1x20"},
    "OutlierdKafkaUnsteady": {'outlierd_kafka_errors_total{,stage="router"}': "0+1x120"},
    "OutlierdReceiverFailing": {'outlierd_receiver_failing{,receiver="pager"}': "0x100 1x20"},
    "OutlierdHostsNotWatched": {"outlierd_quarantined_hosts{}": "0x100 1x20"},
}


def promtool(verb, content, folder):
    (folder / "given.yaml").write_text(yaml.safe_dump(content))
    done = subprocess.run([need("promtool"), verb, "rules", folder / "given.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_fault_fires_its_own_alert_alone_and_health_fires_none(tmp_path):
    assert list(FAULTS)[1:] == ALERTS
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": series.replace("{", '{job="outlierd",instance="a"'), "values": values}
                for series, values in (HEALTHY | fault).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "119m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, fault in FAULTS.items()
    ]
    promtool("test", {"rule_files": [str(RULES)], "tests": tests}, tmp_path)


def test_the_dashboards_queries_are_valid(tmp_path):
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(QUERIES)]
    promtool("check", {"groups": [{"name": "dashboard", "rules": rules}]}, tmp_path)


def test_both_use_only_metrics_that_the_daemon_exports():
    exported = {family.name + "_total" * (family.type == "counter") for family in Metrics().registry.collect()}
    assert set(re.findall(r"\b(?:outlierd|process)_\w+", " ".join([RULES.read_text(), *QUERIES]))) <= exported
