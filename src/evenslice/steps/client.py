"""What a rule's shell command runs: `python -IS client.py STEP LIBRARIES PLAN OUTPUT LOG`.

It hands the job to a fork server that has its libraries loaded, or, where there is none, becomes
the job itself. Its start-up is paid by every job, so it imports next to nothing.
"""

import _signal
import _socket
import os
import sys

# Jobs with no slow import share one fork server. Each such import has a server of its own.
TABLES, TORCH = "tables", "torch"
# In place of a plan's key, for a job that reads a source.
NO_PLAN = "-"
# The variable with the folder of the servers' sockets.
SOCKETS = "EVENSLICE_SOCKETS"
# The variable with the id of the SLURM job that the servers run in, if any.
SERVED = "EVENSLICE_SERVED_JOB"
# The line before the cause in a log. It tells which of the jobs in one SLURM job has failed.
FAILED = "The job failed:"
KILLED = "The job was killed, perhaps for lack of memory. Try fewer --cores."


def socket_in(folder: str, name: str) -> str:
    """Return a short path, through a descriptor of the folder. A socket's may have 107 bytes."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"


def main(arguments: list[str]) -> int:
    _, server, _, _, log_path = arguments
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        # A job that SLURM runs on this very machine must stay within its allocation.
        if os.environ.get("SLURM_JOB_ID", "") != os.environ[SERVED]:
            raise KeyError
        connection.connect(socket_in(os.environ[SOCKETS], server))
    except (KeyError, OSError):
        environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
        command = [sys.executable, "-P", "-m", "evenslice.runner", *arguments]
        os.execve(sys.executable, command, environment)
    connection.sendall("\0".join(arguments).encode() + b"\n")
    try:
        status = connection.recv(1)
    except ConnectionError:
        status = b""
    if not status:
        with open(log_path, "a") as log:
            log.write(f"{FAILED}\n{KILLED}\n")
        return 1
    return status[0]


if __name__ == "__main__":
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    sys.exit(main(sys.argv[1:]))
