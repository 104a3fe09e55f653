"""`chaoslab check` as a user runs it."""

import json
import re
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from chaoslab.target_file.probes import PROBES
from lab.features.check.checking import SHORT, check, edited, on_virtual_clock
from lab.features.check.varied_api import TARGET, Habits, Server, varied_api
from lab_runs import CHAOSLAB, chaoslab, chaoslab_process, needs

REFERENCE = """
base_url = "{url}"
[submit]
path = "/jobs"
body = { duration = 2, reference = "{operation}" }
job_id = "jobId"
[status]
path = "/jobs/{job_id}"
state = "status"
succeeded = ["completed"]
failed = ["failed"]
[events]
path = "/jobs/{job_id}/events"
state = "status"
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "target.toml").write_text(text)
        return str(tmp_path / "target.toml")

    return save


@pytest.mark.wall_clock
def test_the_reference_server_passes(tmp_path):
    command = [*CHAOSLAB, "serve", "--port", "0", "--db", tmp_path / "jobs.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            url = next(w for w in server.stdout.readline().decode().split() if "://" in w)
            result = check(REFERENCE.replace("{url}", url.partition("/jobs")[0]))
        finally:
            server.kill()
    # Its submit is so quick that the hang-up may come before the handler has begun.
    assert result.unusual in (SHORT, SHORT | {"key-abandoned": "warn"}), result


def test_json_is_all_that_is_printed_and_marks_what_is_accepted(saved):
    with on_virtual_clock(Server(Habits(mismatch=200))) as api:
        path = saved(api.target + '[check]\naccept = ["key-mismatch", "events-late"]')
        done = chaoslab("check", path, "--json")
    document = json.loads(done.stdout)
    probes = document["probes"]
    assert (done.returncode, next(iter(document.items()))) == (0, ("verdict", "pass"))
    assert "Failed, and accepted: key-mismatch." in document["summary"]
    assert [probe["id"] for probe in probes] == [name for name in PROBES if name != "work-once"]
    assert all(isinstance(probe[key], str) for probe in probes for key in ("evidence", "fix"))
    assert [probe["id"] for probe in probes if probe["accepted"]] == ["key-mismatch"]
    assert "executions were not observed" in done.stderr


def test_secrets_that_the_server_echoes_are_not_shown(saved, monkeypatch):
    token, team = "tok/3n+s3cr3t-0451", "blue-team-header"
    monkeypatch.setenv("TOKEN", token)

    def echo(handler):
        if handler.command == "POST" and b"third" in handler.body:
            return handler.answer(500, {"you sent": [handler.headers["x-team"], token]})
        return False

    habits = {
        "intercept": echo,
        "job_id": lambda number, _: f"{team}-{number}",
        "data": lambda event: json.dumps(event | {"for": token}),
        "event_id": lambda number: f"{token}.{number}",
        "replays": "never",
    }
    with on_virtual_clock(Server(Habits(**habits))) as api:
        headers = f'[headers]\nAuthorization = "Bearer ${{TOKEN}}"\nX-Team = "{team}"\n'
        done = chaoslab("check", saved(api.target + headers))
    printed = done.stdout + done.stderr
    assert done.returncode == 1
    assert printed.startswith("FAIL: ")
    assert "FAIL     events-resume" in printed
    assert '"you sent": ["[X-Team]", "[Authorization]"]' in printed
    assert "s3cr3t" not in printed
    assert team not in printed


def test_a_remote_target_is_refused_before_any_connection(saved, monkeypatch):
    monkeypatch.setattr(trio, "run", lambda *_: pytest.fail("it went on"))
    path = saved(TARGET.replace("{url}", "https://jobs.invalid"))
    done = chaoslab("check", path)
    assert done.returncode == 2
    assert re.search(r"6 real jobs.*up to 50.*--allow-remote", done.stderr)


@pytest.mark.programs
@pytest.mark.wall_clock
def test_https_needs_a_certificate_that_is_trusted(saved, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=t"
    make += " -addext subjectAltName=IP:127.0.0.1"
    openssl = needs(shutil.which("openssl"), "openssl")
    command = [openssl, *make.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with varied_api(tls=tls) as api, ThreadPoolExecutor() as pool:
        path = saved(api.target)
        trusting = pool.submit(chaoslab_process, "check", path, SSL_CERT_FILE=str(certificate))
        wary, trusting = chaoslab_process("check", path, "--json"), trusting.result()
    assert trusting.returncode == 0, trusting.stdout
    assert "1 warn, 18 pass." in trusting.stdout
    assert (wary.returncode, wary.stdout) == (2, "")
    assert wary.stderr.count("SSL_CERT_FILE") == 1


@pytest.mark.wall_clock
def test_ctrl_c_ends_it_without_a_traceback(saved):
    with varied_api(seconds=1e4) as api:
        path = saved(edited(api.target, {"[submit]": 'job_timeout = "60s"\n[submit]'}))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*CHAOSLAB, "check", path, "--json"], **pipes) as process:
            while len(api.requests) < 5 and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=30)
    assert (process.returncode, out) == (3, "")
    assert "Traceback" not in err
