"""Hands a job to sbatch, through submitit. Imported only when it is used: submitit is an extra."""

import re
import shlex
import sys
from pathlib import Path

import submitit

from triage.executors.slurm import node, queue
from triage.executors.slurm.resources import Options

_COMPLAINTS = "sbatch.err"
_PASSING = re.compile(
    r"timed out|Unable to contact|temporarily|MaxSubmit|SubmitJobs|Zero Bytes|Communication|standby", re.I
)


class Refused(Exception):
    @property
    def may_pass(self) -> bool:
        """The controller is busy, or the user has as many jobs as are allowed."""
        return bool(_PASSING.search(str(self)))


class _Submitter(submitit.SlurmExecutor):  # type: ignore[misc]
    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        """Slurm stores a job's environment, so the token must not reach sbatch. Nor may submitit print."""
        unset = [word for name in queue.hidden_variables() for word in ("-u", name)]
        quietly = ["sh", "-c", 'exec "$@" 2>"$0"', str(self.folder / _COMPLAINTS)]
        return [*quietly, "env", *unset, "sbatch", str(submission_file_path)]


def submit(folder: Path, options: Options, minutes: int, setup: str, *, on_gpu: bool) -> str:
    """The job's id."""
    # With exec and without srun, the server is the process that Slurm signals.
    submitter = _Submitter(folder, python=f"exec {shlex.quote(sys.executable)}")
    submitter.update_parameters(
        job_name=folder.name,
        time=minutes,
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        setup=["set -e", setup, f"cd {shlex.quote(str(folder))}"],
        # A job that Slurm started again by itself would find its folder half used.
        additional_parameters={**options, "chdir": str(folder), "export": "ALL", "no-requeue": True},
    )
    try:
        return str(submitter.submit(node.serve, folder, on_gpu, node.SILENCE_SECONDS).job_id)
    except submitit.core.utils.FailedJobError as error:
        complaints = (folder / _COMPLAINTS).read_text(errors="replace").replace("sbatch: error: ", "")
        raise Refused(queue.last_lines(complaints) or str(error)) from error
