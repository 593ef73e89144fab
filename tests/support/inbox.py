"""A server on loopback that takes Apprise webhooks and Sentry envelopes."""

import gzip
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hook-t0ken-5ecret"


class Inbox:
    def __init__(self):
        self.status, self.accepted, self.refused = 200, [], 0
        self.delay, self.longest, self.headers, self.hung = 0, None, {}, False
        # Held but not listening while the server is down, so that nothing else can take the port.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port, self._server = self._holder.getsockname()[1], None
        self.url = f"json://127.0.0.1:{self.port}/{TOKEN}"
        self.dsn = f"http://{TOKEN}@127.0.0.1:{self.port}/1"
        self.up()

    def hang(self):
        """It takes connections, and never reads from them."""
        self.up()
        self.hung = True

    def up(self):
        inbox, self.status, self.hung = self, 200, False

        class Handler(BaseHTTPRequestHandler):
            def handle(self):
                if not inbox.hung:
                    super().handle()
                while inbox.hung:
                    time.sleep(0.05)

            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), inbox.status
                if self.headers.get("Content-Encoding") == "gzip":
                    body = gzip.decompress(body)
                if inbox.longest and len(body) > inbox.longest:
                    status = 413
                if status == 200:
                    inbox.accepted.append((self.path, body.decode()))
                else:
                    inbox.refused += 1
                time.sleep(inbox.delay)
                self.send_response(status)
                for name, value in (inbox.headers | {"Content-Length": "2"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"{}")

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            allow_reuse_port = True

        if not self._server:
            self._server = Server(("127.0.0.1", self.port), Handler)
            threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def down(self):
        self.hung = False
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def close(self):
        self.down()
        self._holder.close()

    @property
    def hooks(self):
        return [json.loads(body) for path, body in self.accepted if "/envelope/" not in path]

    @property
    def titles(self):
        return [hook["title"] for hook in self.hooks]

    def sentry(self, kind="event"):
        envelopes = [body.splitlines() for path, body in self.accepted if "/envelope/" in path]
        return [json.loads(lines[2]) for lines in envelopes if json.loads(lines[1])["type"] == kind]

    @property
    def everything(self):
        return "\n".join(body for _, body in self.accepted)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return value
