import json
import re
import runpy

import jsonschema
import pytest
import yaml
from pydantic import BaseModel

from monitor.config import Config, load
from monitor.config.reading import all_keys
from monitor.demo import Fault, Simulation
from monitor.engine.pipeline import Engine
from monitor.events import Blame, Event, encode
from tests.support import ROOT

SCHEMA = json.loads((ROOT / "docs/event.schema.json").read_text())


def test_generated_files_are_current():
    files = runpy.run_path(ROOT / "docs/generate.py")["files"]()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run: python docs/generate.py"


def test_config_yaml_spells_out_the_defaults():
    assert load(ROOT / "config.yaml") == Config()
    assert set(yaml.safe_load((ROOT / "config.yaml").read_bytes())) == set(Config.model_fields) - {"state_dir"}


def test_every_key_is_described_and_documented():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    keys = {keys: field for keys, field in all_keys(Config).items() if not isinstance(field.default, BaseModel)}
    assert not [".".join(each) for each in keys if not re.search(rf"[`.{{]{each[-1]}[`:]", page)]
    assert not [".".join(each) for each, field in keys.items() if not field.description]


def test_every_field_of_an_event_is_documented():
    page = (ROOT / "docs/events.md").read_text("utf-8")
    reasons = SCHEMA["properties"]["reason"]["anyOf"][0]["enum"]
    assert not [
        name for name in (*Event.__struct_fields__, *Blame.__struct_fields__, *reasons) if f"`{name}`" not in page
    ]
    jsonschema.validate(json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1]), SCHEMA)


def test_the_engines_events_fit_the_schema():
    faults = [*(Fault("runaway", host, 400, 20) for host in range(6)), Fault("silence", 6, 450, 30)]
    events = Engine(Config()).push(Simulation(8, 3, faults=faults).samples(0, 560)).events
    assert {event.kind for event in events} >= {"anomaly", "silence", "fleet"}
    assert {event.event for event in events} == {"opened", "updated", "resolved"}
    validator = jsonschema.Draft202012Validator(SCHEMA)
    validator.check_schema(SCHEMA)
    for event in events:
        validator.validate(written := json.loads(encode(event)))
    for wrong in ({"version": 2}, {"event": "closed"}, {"metrics": [{}]}):
        with pytest.raises(jsonschema.ValidationError):
            validator.validate(written | wrong)
