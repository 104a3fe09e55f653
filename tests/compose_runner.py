"""Starts the commands of `docker-compose config --format json`, each as a process of its own.

It must run in new network and mount namespaces, where every service's name is loopback and
0.0.0.0 reaches nobody. Its arguments are that JSON file and a scratch folder.
"""

import json
import os
import socket
import subprocess
import sys
import time
from graphlib import TopologicalSorter
from pathlib import Path


def start(name, service, folder):
    """A folder stands for the container's working folder, and links for its volumes."""
    folder.mkdir()
    for volume in service.get("volumes", []):
        if volume["target"] == service["working_dir"]:
            continue
        Path(volume["source"]).mkdir(exist_ok=True)
        inside = Path(volume["target"]).relative_to(service["working_dir"])
        (folder / inside).symlink_to(Path(volume["source"]).absolute())
    env = {"PATH": os.environ["PATH"], "HOME": str(Path.home())} | service.get("environment", {})
    process = subprocess.Popen(
        [*(service.get("entrypoint") or []), *service["command"]], cwd=folder, env=env
    )
    if check := service.get("healthcheck"):
        for _ in range(10 * check["retries"]):
            if subprocess.run(check["test"][1:], capture_output=True).returncode == 0:
                return process
            time.sleep(0.1)
        sys.exit(f"{name} never became healthy")
    return process


def run_one_job(services):
    [port] = [port["target"] for each in services.values() for port in each.get("ports", [])]
    patiently = ["--retry", "60", "--retry-connrefused", "--retry-delay", "1", "--max-time", "90"]
    job = [f"127.0.0.1:{port}/jobs/sync", "-d", '{"duration": 0, "multiStep": true}']
    return subprocess.check_output(["curl", "-s", "--noproxy", "*", *patiently, *job])


def main(services, scratch):
    assert not any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex())
    (scratch / "hosts").write_text(f"127.0.0.1 localhost {' '.join(services)}\n")
    subprocess.run(["mount", "--bind", scratch / "hosts", "/etc/hosts"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    started = {
        name: [
            start(name, services[name], scratch / f"{name}-{number}")
            for number in range(services[name].get("deploy", {}).get("replicas", 1))
        ]
        for name in TopologicalSorter(needs).static_order()
    }
    if "master" not in services:
        (scratch / "ended.json").write_bytes(run_one_job(services))
        return
    ended = {name: [each.wait(120) for each in started[name]] for name in ("master", "worker")}
    (scratch / "ended.json").write_text(json.dumps(ended))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text())["services"], Path(sys.argv[2]))
