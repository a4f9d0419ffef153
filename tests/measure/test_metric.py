import sys

import pytest

from triage.config import load_settings
from triage.measure.environment import Environment
from triage.measure.metric import read_number, sample_numbers
from triage.measure.spec import make_spec
from triage.model.spec import Metric
from triage.model.variants import Variant
from triage.progress import Silent


@pytest.mark.parametrize(
    ("output", "pattern", "number"),
    [
        ("warm-up 3\nfp16 took 12.5ms\ndone\n", None, 12.5),
        ("1,551.5 us", None, 1551.5),
        ("1.5e-3", None, 0.0015),
        ("sizes 4096,.25", None, 0.25),
        ("step 3\ntime: nan\n", None, None),
        ("time: nan ms (n=100)", None, None),
        ("nothing", None, None),
        ("TFLOPS: 1\nTFLOPS: 640 on 8 GPUs", r"TFLOPS: (\S+)", 640),
        ("took 3", r"TFLOPS: (\S+)", None),
    ],
)
def test_reads_the_number(output, pattern, number):
    printed = read_number(output, pattern)
    assert (printed and printed.number) == number


@pytest.mark.parametrize(
    ("first", "then", "number"),
    [
        ("500 loops, best of 5: 900 usec per loop", "200 loops, best of 5: 1.17 msec per loop", 1170),
        ("900µs", "1.17ms", 1170),
        ("took 900 milliseconds", "took 1 second", 1000),
        ("real 0m59.0s", "real 1m3.5s", 63.5),
        ("59 s", "1h 1min 3s", 3663),
        ("0:59.10", "1:03.5", 63.5),
        ("990 GB/s", "1.2 TB/s", 1200),
        ("900 GFLOPS", "1.2 TFLOPS", 1200),
        ("900 MiB", "1.5 GiB", 1536),
        ("900 bytes", "2 kB", 2000),
        ("900 tokens/s", "1.2 ktokens/s", 1200),
        ("900", "1.2k", 1200),
        ("900k", "1.2M", 1200),
        ("900 us/iter", "1.2 ms/iter", 1200),
        ("1.25it/s", "2.00s/it", 0.5),
        ("12 PASS", "15 SLOW", 15),
        ("900 us", "3 errors", None),
        ("900 us", "3", None),
    ],
)
def test_converts_to_the_first_unit(first, then, number):
    assert read_number(then, None).converted(read_number(first, None).unit) == pytest.approx(number)


def test_the_unit_may_lie_outside_the_pattern():
    assert read_number("a\ntime: 2 ms of 7\n", r"time: (\S+)").converted("us") == pytest.approx(2000)


def sampled(body):
    """The numbers of a command that sees its variant's name as `name`."""
    command = [sys.executable, "-c", f"import fcntl, os, random\nname = os.environ['NAME']\n{body}"]
    old, new = (Variant(name=name, variables={"NAME": name}) for name in ("old", "new"))
    with Environment(load_settings(), Silent()) as env:
        return sample_numbers(env, make_spec(env, words=command), Metric(better="lower"), [(old, new)], 5)


def test_a_constant_takes_three_rounds_and_noise_takes_more():
    assert sampled("print(100 if name == 'old' else '0.12k')").samples in (
        {"old": [100] * 3, "new": [120] * 3},
        {"old": [0.1] * 3, "new": [0.12] * 3},
    )
    noisy = sampled("print((100 if name == 'old' else 120) + random.random())").samples
    assert len(noisy["old"]) == len(noisy["new"]) == 12


def test_a_variant_that_keeps_failing_drops_out():
    numbers = sampled("print(1 if name == 'old' else 'nothing')")
    assert numbers.samples.keys() == {"old"}
    assert numbers.failures["new"].signature == "it printed no number"


def test_numbers_are_sampled_under_the_lock_of_the_gpu():
    body = """
import glob
[path] = glob.glob(os.environ['TRIAGE_CACHE_DIR'] + '/**/gpu.lock', recursive=True)
try:
    fcntl.flock(open(path), fcntl.LOCK_EX | fcntl.LOCK_NB)
    print(1)
except BlockingIOError:
    print(2)
"""
    assert sampled(body).samples == {"old": [2] * 3, "new": [2] * 3}
