"""`chaoslab check` as a user runs it."""

import json
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
import typer

from chaoslab.cli.check import check as check_command
from chaoslab.errors import UsageError
from chaoslab.target.model import PROBES
from lab.check.checking import SHORT, check, edited
from lab.check.varied_api import TARGET, varied_api
from lab_runs import CHAOSLAB, chaoslab_process, needs

pytestmark = pytest.mark.wall_clock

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


def check_target(path, **options):
    with pytest.raises(typer.Exit) as leaving:
        check_command(path, **options)
    return leaving.value.exit_code


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "target.toml").write_text(text)
        return str(tmp_path / "target.toml")

    return save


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


def test_json_is_all_that_is_printed_and_marks_what_is_accepted(saved, capsys):
    with varied_api(mismatch=200, seconds=1.5) as api:
        path = saved(api.target + '[check]\naccept = ["key-mismatch", "events-late"]')
        status = check_target(path, as_json=True, allow_remote=False)
    printed = capsys.readouterr()
    document = json.loads(printed.out)
    probes = document["probes"]
    assert (status, next(iter(document.items()))) == (0, ("verdict", "pass"))
    assert "Failed, and accepted: key-mismatch." in document["summary"]
    assert [probe["id"] for probe in probes] == [name for name in PROBES if name != "work-once"]
    assert all(isinstance(probe[key], str) for probe in probes for key in ("evidence", "fix"))
    assert [probe["id"] for probe in probes if probe["accepted"]] == ["key-mismatch"]
    assert "executions were not observed" in printed.err


def test_secrets_that_the_server_echoes_are_not_shown(saved, capsys, monkeypatch):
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
    with varied_api(**habits) as api:
        headers = f'[headers]\nAuthorization = "Bearer ${{TOKEN}}"\nX-Team = "{team}"\n'
        status = check_target(saved(api.target + headers), as_json=False, allow_remote=False)
    printed = "".join(capsys.readouterr())
    assert status == 1
    assert printed.startswith("FAIL: ")
    assert "FAIL     events-resume" in printed
    assert '"you sent": ["[X-Team]", "[Authorization]"]' in printed
    assert "s3cr3t" not in printed
    assert team not in printed


def test_a_remote_target_is_refused_before_any_connection(saved, monkeypatch):
    monkeypatch.setattr(trio, "run", lambda *_: pytest.fail("it went on"))
    path = saved(TARGET.replace("{url}", "https://jobs.invalid"))
    with pytest.raises(UsageError, match=r"6 real jobs.*up to 50.*--allow-remote"):
        check_target(path, as_json=False, allow_remote=False)


@pytest.mark.programs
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
    assert "1 warn, 17 pass." in trusting.stdout
    assert (wary.returncode, wary.stdout) == (2, "")
    assert wary.stderr.count("SSL_CERT_FILE") == 1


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
