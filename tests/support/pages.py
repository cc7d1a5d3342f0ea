"""The code blocks of the manual, which tests run as they stand."""

import re
import shlex
import subprocess
import sys

from project import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def follow(page, project):
    """Do what a walk-through says, from top to bottom, and return what each command printed.

    An `sh` block is run. A `text` block shows lines that the command before it prints. Any other
    block is a file, which its first line names: `# draw.py` or `# at the end of config.yaml`.
    """
    outputs = []
    text = (ROOT / "docs" / page).read_text()
    for language, block in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            outputs += [_run(line, project) for line in block.splitlines()]
        elif language == "text":
            printed = [_without_numbers(line) for line in outputs[-1].splitlines()]
            for line in block.splitlines():
                assert _without_numbers(line) in printed, f"{line}\nis not in\n{outputs[-1]}"
        else:
            appends, name = re.match(r"# (at the end of )?(\S+)\n", block).groups()
            with (project.folder / name).open("a" if appends else "w") as file:
                file.write(block)
    return outputs


def _run(line, project):
    program, *arguments = shlex.split(line, comments=True)
    if program == "evenslice":
        return project.cli(*arguments)
    if program == "python":
        program = sys.executable
    done = subprocess.run([program, *arguments], cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


def _without_numbers(line):
    """Times, hashes and a network's errors differ from run to run, and so does their padding."""
    return re.sub(r"\b[0-9a-f]{16}\b|\d+", "0", line).split()
