"""The services of compose.yaml as separate hosts, made of Linux namespaces.

Each host has its own address, name, processes and working folders. Only the installed programs are
shared. Nothing here has a route to any other network, and nothing outlives the calling script.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

DEPLOY = Path(__file__).resolve().parent
HOME = "/run/home"
_OWN_PROCESSES = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]

# Run in a new host, with its name and then its command as arguments.
_BOOT = f"""
hostname "$0"
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs {HOME}
cd {HOME}
mkdir tmp data
cp -r /run/image/. .
"$@" &
wait $!
"""


def isolate() -> None:
    """Start this script again in a network of its own, which it shares only with its hosts."""
    if os.getpid() != 1:
        unshare = ["unshare", "--map-root-user", "--net", *_OWN_PROCESSES]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv])


@dataclass(frozen=True)
class Host:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def runs(self, title: str) -> bool:
        return any(
            title in process.info["name"] and self._owns(process)
            for process in psutil.process_iter(["name"])
        )

    def kill(self) -> None:
        self.process.kill()

    def unplug(self) -> None:
        _run(f"ip link set {self.name} down")

    def _owns(self, process: psutil.Process) -> bool:
        return any(parent.pid == self.process.pid for parent in process.parents())


class Network:
    """A bridge with a name and an address for each service, and for `guests`."""

    def __init__(self, logs: Path, guests: tuple[str, ...] = ()) -> None:
        self.logs = logs
        _run("mount -t tmpfs tmpfs /run")
        self.services = _read_compose_file()
        names = [*guests, *(name for service in self.services for name in self.replicas(service))]
        self.addresses = {name: f"10.0.0.{i}" for i, name in enumerate(names, start=2)}

        lines = [f"{address} {name}\n" for name, address in self.addresses.items()]
        Path("/run/hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        _run("mount --bind /run/hosts /etc/hosts")
        _run("mount --bind /dev/null /etc/resolv.conf")  # No name server is in reach.
        _run("ip link set lo up")
        _run("ip link add switch up type bridge")
        _run("ip address add 10.0.0.1/24 dev switch")
        for name, address in self.addresses.items():
            _run(f"ip netns add {name}")
            _run(f"ip link add {name} up master switch type veth peer name eth0 netns {name}")
            _run(f"ip -n {name} address add {address}/24 dev eth0")
            _run(f"ip -n {name} link set eth0 up")
            _run(f"ip -n {name} link set lo up")
            _run(f"ip -n {name} route add default via 10.0.0.1")

        # What the Dockerfile puts in the user's home.
        Path(HOME).mkdir()
        Path("/run/image").mkdir()
        Path("/run/image/ray_bootstrap_config.yaml").write_text("{}")
        shutil.copy(DEPLOY / "prefect.yaml", "/run/image")

    def up(self, service: str, name: str) -> Host:
        """Start one replica of a service with its own command."""
        spec = self.services[service]
        command = [*spec.get("entrypoint", []), *shlex.split(spec["command"])]
        return self.run(service, [word.replace("=/data", "=data") for word in command], name)

    def run(self, service: str, command: list[str], name: str) -> Host:
        """Like `docker compose run --name NAME SERVICE COMMAND`."""
        enter = ["ip", "netns", "exec", name, "unshare", "--uts", *_OWN_PROCESSES]
        log = self.logs / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*enter, "sh", "-ec", _BOOT, name, *command],
                env=self.environment(service),
                stdout=output,
                stderr=output,
            )
        return Host(name, process, log)

    def environment(self, service: str) -> dict[str, str]:
        return {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": HOME,
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": f"{HOME}/tmp",
            "RAY_worker_niceness": "0",  # Ten hosts share this machine's cores.
            # The Dockerfile's.
            "DO_NOT_TRACK": "1",
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "RAY_USAGE_STATS_ENABLED": "0",
            **self.services[service]["environment"],
        }

    def replicas(self, service: str) -> list[str]:
        scale = self.services[service].get("scale")
        return [f"{service}-{i + 1}" for i in range(scale)] if scale else [service]


def _read_compose_file() -> dict[str, dict]:
    """The services, with fresh secrets in place of the variables."""
    subprocess.run([DEPLOY / "make-secrets.sh", "/run"], check=True)
    secrets = dict(line.split("=") for line in Path("/run/.env").read_text().split())
    text = (DEPLOY / "compose.yaml").read_text()
    filled = re.sub(r"\$\{(\w+)[^}]*\}", lambda variable: f"'{secrets[variable[1]]}'", text)
    return yaml.safe_load(filled)["services"]


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)
