"""Run one due job on the real Hermes gateway, in a network of its own with a model that only answers.

This file is also the program that runs inside. It prints what the model was asked.
"""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
MODEL_URL = f"http://127.0.0.1:{PORT}/v1"


def run_gateway(site, hermes):
    jobs = site.home / ".hermes/cron/jobs.json"
    document = json.loads(jobs.read_text())
    document["jobs"][0] |= {"next_run_at": "2000-01-01T00:00:00+00:00", "last_status": None}
    jobs.write_text(json.dumps(document))
    return json.loads(sealed(site, sys.executable, "-I", __file__, hermes, jobs))


def a_year_later(site, hermes, lost=""):
    """What the model is asked in the scheduler's next two ticks, once all that is due within a year is due.

    The file `lost` is deleted between the two.
    """
    jobs, soon = site.home / ".hermes/cron/jobs.json", f"{time.gmtime().tm_year + 2}"
    document = json.loads(jobs.read_text())
    for job in (job for job in document["jobs"] if (job.get("next_run_at") or "") < soon):
        job["next_run_at"] = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - 1))
    jobs.write_text(json.dumps(document))
    return json.loads(sealed(site, sys.executable, "-I", __file__, hermes, "", lost))["asked"]


def sealed(site, *command):
    seal = ["/usr/bin/bwrap", "--die-with-parent", "--unshare-net", "--unshare-pid", "--unshare-ipc"]
    seal += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
    seal += ["--bind", site.top, site.top, "--chdir", site.top]
    env = {"HOME": str(site.home), "PATH": "/usr/bin:/bin", "TMPDIR": str(site.top / "operator")}
    env["HERMES_DISABLE_LAZY_INSTALLS"] = "1"
    done = subprocess.run([*seal, *command], env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _inside(hermes, jobs, lost=""):
    asked = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if not self.path.endswith("/chat/completions"):
                return self.send_error(404)
            asked.append(body)
            choice = {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "Done."},
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            return self.wfile.write(json.dumps({"id": "1", "model": "m", "choices": [choice]}).encode())

        def do_GET(self):
            self.send_error(404)

    threading.Thread(
        target=ThreadingHTTPServer(("127.0.0.1", PORT), Model).serve_forever, daemon=True
    ).start()
    if not jobs:
        for _ in range(2):
            subprocess.run([hermes, "cron", "tick"], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
            if lost:
                Path(lost).unlink(missing_ok=True)
                time.sleep(1)
        print(json.dumps({"asked": asked}))
        return
    gateway = subprocess.Popen([hermes, "gateway", "run"], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    while not (status := json.loads(Path(jobs).read_text())["jobs"][0].get("last_status")):
        if gateway.poll() is not None:
            sys.exit("the gateway ended before the job did")
        time.sleep(0.2)
    gateway.terminate()
    gateway.wait()
    print(json.dumps({"status": status, "asked": asked}))


if __name__ == "__main__":
    _inside(*sys.argv[1:])
