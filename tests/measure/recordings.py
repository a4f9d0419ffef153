"""Records a script under a real release."""

from triage.measure import codegen
from triage.measure.subjects import find_subject
from triage.model.stored import Record
from triage.model.variants import Variant
from triage.runs import start_run
from triage.targets import TARGETS

HEAD = """
import os, sys, time, torch, triton
import triton.language as tl

x = torch.empty(256, device="cuda")
"""


def record_with(env, script, revision, *, variables=None, read=lambda run, found: found, **options):
    variant = Variant(name=revision, build=env.prebuilt.get(revision), variables=variables or {})
    with start_run(env.cache, "test", Record()) as run:
        subject = find_subject(str(script))
        return read(run, codegen.record(env, run, variant, subject, TARGETS["cuda:90"], **options))
