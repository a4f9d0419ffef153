"""Runs one command and ends everything it started: `guard.py LIFELINE REPORT SECONDS BYTES ARG...`.

A process of its own, so that it still cleans up when triage is killed: the LIFELINE pipe then closes.
It writes "<reason> <return code>" to the REPORT pipe. It starts once per command, so it imports little.
A server's fork is guarded by the same functions, in another fork.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

PROBE = "TRIAGE_PROBE"  # names a probe's startup folder
STRAYS = "strays.txt"
_PR_SET_CHILD_SUBREAPER = 36
_MEMORY_POLL_SECONDS = 0.2
_WAKING = (signal.SIGCHLD, signal.SIGTERM)

_older: set[str] = set()  # than the child, so they need not be read at each look


def _processes() -> set[str]:
    """Empty where there is no /proc."""
    return set(filter(str.isdigit, os.listdir("/proc"))) if sys.platform == "linux" else set()  # noqa: PTH208


def _resident_bytes_below(root: int, processes: set[str]) -> dict[int, int]:
    """Every descendant of `root` among `processes`, with its resident memory."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in processes:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            fields = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(name), int(fields[21])))
    found, queue = {}, [root]
    while queue:
        for pid, pages in children.pop(queue.pop(), ()):
            found[pid] = pages * os.sysconf("SC_PAGE_SIZE")
            queue.append(pid)
    return found


def _is_over(descendants: dict[int, int], memory: int) -> bool:
    """Forks share pages. Counting each page once is slow, so that is done only where it may matter."""
    if sum(descendants.values()) <= memory:
        return False
    if len(descendants) == 1:
        return True
    return sum(_own_bytes(pid, resident) for pid, resident in descendants.items()) > memory


def _own_bytes(pid: int, resident: int) -> int:
    """With its share of each page that other processes have too."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/smaps_rollup", "rb") as file:  # noqa: PTH123
        for line in file:
            if line.startswith(b"Pss:"):
                return int(line.split()[1]) << 10
    return resident


def _note_stray_triton(pid: int, probe: str) -> None:
    """A process that has lost the probe's path cannot say which Triton it has loaded, but its maps do."""
    with contextlib.suppress(OSError):
        with open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
            paths = [each for each in file.read().split(b"\0") if each.startswith(b"PYTHONPATH=")]
        if paths and os.fsencode(probe) in paths[0]:
            return
        with open(f"/proc/{pid}/maps", "rb") as file:  # noqa: PTH123
            line = next((line for line in file if line.endswith(b"/_C/libtriton.so\n")), None)
        if line:
            with open(f"{probe}/{STRAYS}", "ab") as file:  # noqa: PTH123
                file.write(line[line.index(b"/") :])


def _watch(child: int, wakeups: int, lifeline: int, seconds: float, memory: int) -> tuple[str, int]:
    deadline = time.monotonic() + seconds
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return "exited", os.waitstatus_to_exitcode(status)
        if pid:
            continue
        left = deadline - time.monotonic()
        if left <= 0:
            return "timeout", -signal.SIGKILL
        running = _processes() if memory else set()
        _older.intersection_update(running)
        descendants = _resident_bytes_below(os.getpid(), running - _older)
        if _is_over(descendants, memory):
            return "memory", -signal.SIGKILL
        for pid in descendants if PROBE in os.environ else ():
            _note_stray_triton(pid, os.environ[PROBE])
        ready = select.select([wakeups, lifeline], [], [], min(left, _MEMORY_POLL_SECONDS if memory else 60))
        if lifeline in ready[0] or (ready[0] and signal.SIGTERM in os.read(wakeups, 4096)):
            return "cancelled", -signal.SIGKILL


def _end_all(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):  # raised when no child is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in _resident_bytes_below(os.getpid(), _processes()):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.002)


def begin() -> int:
    """Make this process a guard, before it starts its child. Returns the pipe that signals wake it by."""
    if sys.platform == "linux":  # orphans, daemons included, become our children
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _older.update(_processes())
    wakeups, notify = os.pipe()
    os.set_blocking(notify, False)
    signal.set_wakeup_fd(notify)
    for number in _WAKING:
        signal.signal(number, lambda *_: None)
    return wakeups


def leave() -> None:
    """Undo `begin` in a child that was forked, and give it a process group of its own."""
    os.setpgid(0, 0)
    for number in _WAKING:
        signal.signal(number, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)


def supervise(child: int, wakeups: int, lifeline: int, report: int, seconds: float, memory: int) -> None:
    """Wait for the child, end all that it started, and report."""
    reason, code = _watch(child, wakeups, lifeline, seconds, memory)
    _end_all(child)
    _report(report, reason, code)


def _report(pipe: int, reason: str, code: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(pipe, f"{reason} {code}".encode())


def main() -> None:
    lifeline, report, seconds, memory = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
    arguments = sys.argv[5:]
    os.set_inheritable(lifeline, False)
    os.set_inheritable(report, False)
    wakeups = begin()
    try:
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and a child would inherit that
        child = os.posix_spawnp(arguments[0], arguments, os.environ, setpgroup=0, setsigdef=defaults)
    except OSError as error:
        print(f"Cannot run {arguments[0]}: {error.strerror}", file=sys.stderr)
        _report(report, "exited", 127)
        return
    supervise(child, wakeups, lifeline, report, float(seconds), int(memory))


if __name__ == "__main__":
    main()
