"""A real Prometheus."""

import json
import subprocess

import httpx

from tests.support import Process, free_port, need


class Prometheus:
    """`past` is its history, as (name, labels, time, value). It scrapes `target` each second. `options` are its own."""

    def __init__(self, folder, past, target=None, **options):
        need("prometheus")
        self._folder, address = folder, f"127.0.0.1:{free_port()}"
        self.url, data = f"http://{address}", folder / "data"
        lines = [
            f"{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}} {value} {time}\n"
            for name, labels, time, value in past
        ]
        (folder / "scrapes").write_text("".join(lines) + "# EOF\n")
        command = [need("promtool"), "tsdb", "create-blocks-from", "openmetrics", folder / "scrapes", data]
        subprocess.run(command, check=True, capture_output=True)
        job = {"job_name": "node", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job] * bool(target)}))
        options |= {
            "config.file": folder / "prometheus.yml",
            "storage.tsdb.path": data,
            "storage.tsdb.retention.time": "100y",
            "web.listen-address": address,
        }
        self._options = [f"--{key}={value}" for key, value in options.items()]

    def __enter__(self):
        self.process = Process("prometheus", *self._options, log=self._folder / "log")
        self.process.wait_for(self._ready)
        return self

    def __exit__(self, *_):
        self.process.stop()

    def _ready(self):
        try:
            return httpx.get(f"{self.url}/-/ready").is_success
        except httpx.HTTPError:
            return False
