import ast

from triage.cli import options
from triage.cli.output import print_json, say
from triage.measure.subjects import built_in_kernels


def kernels(json: options.Json = False) -> None:
    """List the built-in kernels. Each file is also an example of a kernel file."""
    found = []
    for name, path in built_in_kernels().items():
        docstring = ast.get_docstring(ast.parse(path.read_text())) or ""
        found.append({"name": name, "summary": docstring.partition("\n")[0], "file": str(path)})
    if json:
        print_json({"kernels": found})
        return
    for kernel in found:
        say(f"{kernel['name']:<12}{kernel['summary']}")
