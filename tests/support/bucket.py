"""A real S3 server on this machine, and a proxy before it that throttles."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from .server import KEYS


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def seaweed(folder):
    """Run SeaweedFS, and give the port of its S3 service. It has one bucket, named "bucket"."""
    if not shutil.which("weed"):
        missing = (
            pytest.fail if os.getenv("CI") == "true" and shutil.which("micromamba") else pytest.skip
        )
        missing("SeaweedFS's weed is not installed; conda-forge has it as seaweedfs")
    keys = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = _free_ports(len(names))
    flags = [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += ["-s3", "-s3.port.iceberg=0", "-s3.config=s3.json", "-ip=127.0.0.1", "-dir=."]
    flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-master.raftHashicorp"]
    flags += ["-volume.max=32", "-volume.minFreeSpace=0"]
    flags += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(["weed", "server", *flags], cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            for _ in range(1200):
                assert process.poll() is None, (folder / "log").read_text()
                with (
                    contextlib.suppress(OSError),
                    socket.create_connection(("127.0.0.1", ports[0])),
                ):
                    break
                time.sleep(0.1)
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", ports[6])) as filer:
                filer.request("POST", "/buckets/bucket/")
                assert filer.getresponse().status == 201
            yield ports[0]
        finally:
            process.kill()


class Proxy(ThreadingHTTPServer):
    """`fault` gets each request's method and path, and may give a status to answer with."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, data = self.server.fault(self.command, self.path), [], b"SlowDown"
        if not status:
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.server.target)
            ) as link:
                link.request(self.command, self.path, body, dict(self.headers))
                answer = link.getresponse()
                status, headers, data = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in [("Content-Length", len(data)), *headers]:
            if name.lower() not in ("content-length", "transfer-encoding") or value == len(data):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = forward
