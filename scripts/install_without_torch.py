"""Installs triage in a new environment, without torch and Triton, which are gigabytes.

    python3 scripts/install_without_torch.py FOLDER SOURCE [--extra slurm] [--unpinned]

SOURCE is a checkout, a wheel or a git URL. Probes then run in another interpreter, named by `--python`.
"""

import argparse
import re
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

PINS = Path(__file__).parents[1] / "requirements.txt"


def dependencies(folder: Path, extras: list[str]) -> list[str]:
    """As the installed package declares them."""
    paths = [str(path) for path in folder.glob("lib/*/site-packages")]
    declared = next(iter(metadata.distributions(name="triton-triage", path=paths))).requires or []
    wanted = []
    for line in declared:
        extra = re.search(r";\s*extra == ['\"](.+)['\"]", line)
        if not re.match(r"(torch|triton)\b(?![-_.])", line) and (not extra or extra[1] in extras):
            wanted.append(line[: extra.start()] if extra else line)
    return wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("source")
    parser.add_argument("--extra", action="append", default=[])
    parser.add_argument(
        "--unpinned", action="store_true", help="take the newest versions, not the tested ones"
    )
    given = parser.parse_args()
    if sys.version_info < (3, 10):  # noqa: UP036 (this runs before pip can check)
        parser.error(f"{sys.executable} is older than Python 3.10. Run this with a newer one.")
    source = str(Path(given.source).absolute()) if Path(given.source).exists() else given.source
    venv.create(given.folder, with_pip=True, symlinks=True)
    pip = [given.folder / "bin" / "python", "-I", "-m", "pip", "install", "--quiet", "--no-compile"]
    if status := subprocess.call([*pip, "--no-deps", source]):
        return status
    pins = [] if given.unpinned else ["--constraint", str(PINS)]
    return subprocess.call([*pip, "--no-warn-conflicts", *pins, *dependencies(given.folder, given.extra)])


if __name__ == "__main__":
    sys.exit(main())
