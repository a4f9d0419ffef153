"""Does a scan's cost stay in proportion to a script's launches?

    python scripts/bench_launches.py [--launches 100] [--good 3.8.0] [--bad 3.9.0]

It scans a script with that many distinct launches, each feeding the next, then one with ten times as many.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """
import sys, torch, triton
import triton.language as tl

@triton.jit
def add_one(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < count) + 1, mask=at < count)

x = torch.randn(1 << 20, device="cuda")
for step in range(int(sys.argv[1])):
    y = torch.empty(len(x) - 16, device="cuda")
    add_one[(triton.cdiv(len(y), 1024),)](x, y, len(y), BLOCK=1024)
    x = y
"""


def cost(command: list[str]) -> tuple[float, int]:
    """CPU seconds, and the MiB of the largest process so far."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, after.ru_maxrss >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=100)
    parser.add_argument("--good", default="3.8.0")
    parser.add_argument("--bad", default="3.9.0")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "chain.py")).write_text(SCRIPT)
        scan = [sys.executable, "-m", "triage", "bisect", f"--kernel={script}"]
        scan += [f"--good={given.good}", f"--bad={given.bad}", "--"]
        few, many = (cost([*scan, str(given.launches * factor)]) for factor in (1, 10))
    print(f"{given.launches} launches: {few[0]:.1f} CPU s, {few[1]} MiB")
    print(f"{given.launches * 10} launches: {many[0]:.1f} CPU s, {many[1]} MiB: ratio {many[0] / few[0]:.1f}")


if __name__ == "__main__":
    main()
