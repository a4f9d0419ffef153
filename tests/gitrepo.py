"""Makes real git repositories for tests. Use: `from tests.gitrepo import GitRepo`."""

import os
import subprocess
from pathlib import Path


class GitRepo:
    """A new repository on branch `main`. Its clock is fixed, so the same steps give the same shas."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self._clock = 1_700_000_000
        self.git("init", "--quiet", "--initial-branch=main", "--template=")
        with (self.path / ".git" / "config").open("a") as config:
            config.write("[user]\nname = Committer\nemail = committer@example.invalid\n[gc]\nauto = 0\n")
            config.write("[maintenance]\nauto = false\n")

    def git(self, *arguments, stdin=None, check=True):
        """Git's output, stripped."""
        self._clock += 60
        date = f"{self._clock} +0000"
        env = os.environ | {
            "GIT_AUTHOR_DATE": date,
            "GIT_COMMITTER_DATE": date,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.path, env=env, input=stdin, capture_output=True
        )
        assert not (check and done.returncode), done.stderr.decode(errors="replace")
        return done.stdout.decode("utf-8", "surrogateescape").strip()

    def commit(self, message, files=None, *, author="Author <author@example.invalid>"):
        """Commit `files` (path -> text, bytes, or None to delete) and return the sha."""
        for name, content in (files or {}).items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        text = message if isinstance(message, bytes) else message.encode()
        self.git("commit", "--quiet", "--allow-empty", f"--author={author}", "--file=-", stdin=text)
        return self.sha()

    def edit(self, message, name, old, new):
        """Commit one replacement in one file."""
        text = self.read(name)
        assert old in text, f"{old!r} is not in {name}"
        return self.commit(message, {name: text.replace(old, new, 1)})

    def read(self, name):
        return (self.path / name).read_text()

    def sha(self, name="HEAD"):
        return self.git("rev-parse", name)

    def branch(self, name, start="HEAD"):
        """Make a branch, without switching to it."""
        self.git("branch", name, start)

    def switch(self, name):
        self.git("switch", "--quiet", name)

    def merge(self, name, message):
        self.git("merge", "--quiet", "--no-ff", "-m", message, name)
        return self.sha()

    def clone(self, path, *options):
        """Clone with `options`, such as "--bare" or "--depth=1", and return the path."""
        self.git("clone", "--quiet", *options, self.path.as_uri(), path)
        return Path(path)
