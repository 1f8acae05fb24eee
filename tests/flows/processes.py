"""Run the command as a user does, and watch every process that it starts."""

import ipaddress
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil


class Watched:
    def __init__(self, process):
        self.process = process
        self.family = {process}
        self.listening = set()

    def until(self, condition, seconds=400):
        """Note the family's processes and listening addresses until `condition()` holds."""
        deadline = time.monotonic() + seconds
        while True:
            ended = self.process.poll() is not None
            if condition():
                return
            assert not ended, self.process.stdout.read()
            assert time.monotonic() < deadline
            self._look()
            time.sleep(0.25)

    def finish(self):
        """Wait for the end, check that nothing is left running, and return the output."""
        self.until(lambda: self.process.poll() is not None)
        deadline = time.monotonic() + 20
        while self.survivors() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert [process.cmdline() for process in self.survivors()] == []
        return self.process.stdout.read()

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def exposed(self):
        addresses = {ipaddress.ip_address(ip) for ip, _ in self.listening}
        return {a for a in addresses if not (getattr(a, "ipv4_mapped", None) or a).is_loopback}

    def survivors(self):
        return [process for process in self.family if _is_alive(process)]

    def _look(self):
        with suppress(psutil.NoSuchProcess):
            self.family.update(self.process.children(recursive=True))
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections("tcp")
                self.listening |= {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def heed_ctrl_c():
    """A test run in the background of a shell inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def launch(*arguments, cwd, **environment):
    with psutil.Popen(
        [sys.executable, "-m", "tw_flows", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=heed_ctrl_c,
    ) as process:
        watched = Watched(process)
        try:
            yield watched
        finally:
            for survivor in watched.survivors():
                with suppress(psutil.NoSuchProcess):
                    survivor.kill()


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
