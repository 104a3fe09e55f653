"""docker-compose.yml without Docker: Compose reads it, and its commands run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from backend_needs import OUTSIDE, needs_backend
from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
from chaoslab.systems.reference import nginx
from lab_runs import needs, needs_toxiproxy

ROOT = Path(__file__).parents[1]
# When the first process of a PID namespace ends, so do all the others.
APART = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]


@pytest.fixture
def config(tmp_path):
    program = needs(shutil.which("docker-compose"), "docker-compose")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(ROOT / "docker", tmp_path / "docker")

    def config(token="a-token-for-the-tests", **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "CHAOSLAB_JOIN_TOKEN": token}
        command = [program, "config", "--format", "json"]
        return subprocess.run(
            command, cwd=tmp_path, env=env | variables, capture_output=True, text=True
        )

    return config


@pytest.mark.programs
def test_ports_are_published_on_loopback_only(config):
    services = json.loads(config().stdout)["services"]
    assert set(services) == {"server", "nginx", "master", "worker"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 8089)]
    assert not any("network_mode" in service for service in services.values())


@pytest.mark.programs
def test_one_variable_scales_the_workers_and_tells_the_master(config):
    services = json.loads(config(WORKERS="7").stdout)["services"]
    assert services["worker"]["deploy"]["replicas"] == 7
    assert "--workers 7" in " ".join(services["master"]["command"])


@pytest.mark.programs
def test_there_is_no_default_token(config):
    done = config(token="")
    assert done.returncode
    assert "CHAOSLAB_JOIN_TOKEN" in done.stderr


def test_the_dockerfile_copies_what_exists_and_pins_the_labs_toxiproxy():
    text = (ROOT / "Dockerfile").read_text()
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.MULTILINE)).split()
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(copied) == sorted(allowed)
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert {each.partition("/")[0] for each in wheel["targets"]["wheel"]["packages"]} < set(copied)
    assert all((ROOT / name).exists() for name in copied)
    assert f"{toxiproxy_program.MODULE}/cmd/server@v{toxiproxy_program.VERSION}" in text


def run_services(services, folder, *first_on_path):
    folders = [*first_on_path, Path(sys.executable).parent, os.environ["PATH"], "/usr/sbin"]
    path = os.pathsep.join(map(str, folders))
    for program in ("unshare", "ip", "curl"):
        needs(shutil.which(program, path=path), program)
    needs(subprocess.run([*APART, "true"]).returncode == 0, "private namespaces")
    (folder / "config.json").write_text(json.dumps({"services": services}))
    runner = [sys.executable, ROOT / "tests" / "compose_runner.py", "config.json", folder]
    done = subprocess.run(
        [*APART, *runner],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=170,
    )
    assert done.returncode == 0, done.stdout
    return done


@pytest.mark.programs
@pytest.mark.parametrize("backend", OUTSIDE)
def test_a_profiles_commands_run_a_job_on_its_back_end(config, backend, tmp_path):
    services = json.loads(config(COMPOSE_PROFILES=needs_backend(backend)).stdout)["services"]
    services = {name: each for name, each in services.items() if "profiles" in each}
    done = run_services(services, tmp_path)
    assert json.loads((tmp_path / "ended.json").read_text())["status"] == "completed"
    assert f"is on {backend}" in done.stdout
    assert [port["host_ip"] for port in services[f"{backend}-server"]["ports"]] == ["127.0.0.1"]


@pytest.mark.programs
def test_its_commands_run_a_scenario_and_leave_the_report_in_the_mounted_folder(config, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "toxiproxy-server").symlink_to(needs_toxiproxy())
    (programs / "nginx").symlink_to(needs(nginx.find(), "nginx"))
    done = run_services(json.loads(config().stdout)["services"], tmp_path, programs)
    ended, out = json.loads((tmp_path / "ended.json").read_text()), tmp_path / "runs" / "compose"
    assert ended["worker"] == [0, 0], done.stdout
    assert "Each worker carries a gateway" in done.stdout
    assert ended["master"] == [0] or "fell behind its clock" in " ".join(done.stdout.split())
    runs = json.loads((out / "results.json").read_text())["runs"]
    shown = {run["strategy"]: run["metrics"]["shown"] for run in runs}
    assert shown == {"sse": 4, "polls": 4, "socket": 4, "naive": 0}
    assert (out / "report.html").exists()
