import re
import subprocess
from pathlib import Path

import yaml
from prefect.settings import Settings

from tw_flows.config import PipelineConfig
from tw_flows.engines.prefect_internals import FILE_LEASES

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()


def test_compose_publishes_on_loopback_only():
    ports = [port for service in SERVICES for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_password_in_compose_is_generated_and_has_no_default(tmp_path):
    wanted = {
        re.fullmatch(r"\$\{(\w+):\?.+\}", value)[1]
        for service in SERVICES
        for name, value in service["environment"].items()
        if name.endswith(("_ACCESS_KEY", "_KEY_ID", "_TOKEN", "_AUTH_STRING"))
    }
    subprocess.run([DEPLOY / "make-secrets.sh", tmp_path], check=True)
    assert wanted == {line.split("=")[0] for line in (tmp_path / ".env").read_text().split()}
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.iterdir())


def test_the_example_pipelines_are_valid(tmp_path):
    settings = next(yaml.safe_load_all((DEPLOY / "kubernetes/settings.yaml").read_text()))
    (tmp_path / "pipeline.toml").write_text(settings["data"]["pipeline.toml"])
    for folder in (DEPLOY, tmp_path):
        assert PipelineConfig.load(f"{folder}/pipeline.toml").train.ray.startswith("ray://")


def test_the_prefect_server_keeps_its_leases_and_its_ui_on_its_volume(monkeypatch):
    (server,) = (service for service in SERVICES if "prefect server" in service["command"])
    for name, value in server["environment"].items():
        monkeypatch.setenv(name, value)
    settings = Settings().server
    assert settings.concurrency.lease_storage == FILE_LEASES
    assert Path(settings.ui.static_directory).is_relative_to(server["volumes"][0].split(":")[1])
