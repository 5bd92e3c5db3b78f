"""The script that starts and stops the control planes."""

import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from ..planes import SCRIPT

# The kernel frees a killed process's memory before it closes its sockets.
LARGE_SERVER = """
import signal, socket
memory, server = b"x" * 2**29, socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
signal.pause()
"""


class Stop(unittest.TestCase):
    def test_the_ports_are_free_for_the_next_run(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        command = [sys.executable, "-c", LARGE_SERVER, f"{root}/host"]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(server.kill)
        assert server.stdout
        address = ("127.0.0.1", int(server.stdout.readline()))
        (root / "pids").write_text(f"{server.pid}\n")
        subprocess.run([SCRIPT, "stop", root], check=True)
        with socket.create_server(address) as successor:
            self.assertEqual(successor.getsockname(), address)
