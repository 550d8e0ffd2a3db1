"""The processes that backstory starts: the worker, and a client that serves as its model."""

import os
import sys

OWN_CALL_VARIABLE = "BACKSTORY_OWN_CALL"  # the hook inherits it from the client
# It opens the prompt, so that `import` knows the call too.
OWN_CALL_MARKER = "[Sent by backstory itself; not a session to remember.]"


def start_worker(home: str, bank: str) -> None:
    """Detach it fully: clients wait for any child that holds the hook's pipes."""
    # -P keeps the user's project, which is the working folder, off the import path.
    command = [sys.executable, "-P", "-m", "backstory.hook.worker", home, bank]
    if sys.platform == "linux":  # spares importing subprocess
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
        try:
            os.posix_spawn(command[0], command, os.environ, file_actions=quiet, setsid=True)
            return
        except NotImplementedError:  # today's portable builds, such as conda-forge's, lack setsid
            pass
    import subprocess

    def start(flags: int) -> None:
        null = subprocess.DEVNULL
        subprocess.Popen(
            command,
            stdin=null,
            stdout=null,
            stderr=null,
            cwd=home,  # Windows cannot delete a folder that a process is in
            start_new_session=True,
            creationflags=flags,
        )

    if sys.platform != "win32":
        start(0)
        return
    hidden = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    try:  # a client may run its hooks in a job, whose processes all end with it
        start(hidden | subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:  # the job forbids that; the next hook's worker does what is left
        start(hidden)
