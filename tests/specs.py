"""A probe spec for tests that judge made-up observations."""

from triage.model.spec import EnvironmentInfo, ProbeSpec
from triage.model.subjects import Subject


def script_subject(name):
    return Subject(kind="script", name=name, path=name, content="", has_references=False)


def probe_spec(**fields):
    usual = {"typed": ["--kernel", "k.py"], "target": "cuda:90", "threshold": 5, "budget": 1, "timeout": 1}
    usual["environment"] = EnvironmentInfo(python="python", python_version="3.11")
    return ProbeSpec(**usual | fields)
