"""One process of `--devices N`. Only the first failure is told, since the others follow from it."""

import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from tilmach.base.errors import InputError, TilmachError
from tilmach.cli.app import app
from tilmach.cli.devices import FAILURE_FILE


def _follow(launcher: int) -> None:
    """End with the launcher, even a killed one, so that nothing is still at work when the command is repeated."""
    while os.getppid() == launcher:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


def _work() -> None:
    threading.Thread(target=_follow, args=[os.getppid()], daemon=True).start()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="tilmach")
    except Exception as error:
        code = 2 if isinstance(error, InputError) else 1
        message = f"Error: {error}" if isinstance(error, TilmachError | OSError) else traceback.format_exc()
        first = Path(os.environ[FAILURE_FILE])
        own = first.with_name(str(os.getpid()))
        own.write_text(json.dumps([code, message]))
        with suppress(FileExistsError):
            first.hardlink_to(own)
        sys.exit(code)


if __name__ == "__main__":
    _work()
