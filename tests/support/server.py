"""A web server on this machine that serves a folder, as S3 does too, and fails when told to."""

import hashlib
import hmac
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

KEYS = {"AWS_ACCESS_KEY_ID": "test-id", "AWS_SECRET_ACCESS_KEY": "test/secret"}


class Server(ThreadingHTTPServer):
    """`fault` gets each request first, and returns true if it has dealt with it."""

    request_queue_size = 128

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), _Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.paths, self.closing = folder, [], threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.fault = lambda request: False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    @property
    def is_chunk(self):
        return self.path.rpartition("/")[2][:1].isdigit()

    @property
    def file(self):
        return self.server.folder / unquote(self.path).lstrip("/")

    def do_GET(self):
        self.server.paths.append(unquote(self.path))
        if not self.server.fault(self):
            self.reply(*self.answer())

    def answer(self):
        """The status, body and headers of an honest server."""
        if not self.file.is_file():
            return 404, b"absent", {}
        data = self.file.read_bytes()
        headers = {"ETag": f'"{zlib.crc32(data)}"'}
        if "Range" not in self.headers:
            return 200, data, headers
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(data) - int(last), 0)
        part = data[start : int(last) + 1 if first else None]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return (206, part, headers) if part else (416, b"", {})

    def reply(self, status, body=b"", headers=()):
        headers = {"Content-Length": len(body), **dict(headers)}
        self.close_connection = headers["Content-Length"] != len(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def stall(self):
        self.server.closing.wait()
        self.close_connection = True
        return True

    def is_signed_for(self, region):
        """Check AWS Signature Version 4, made with `KEYS`."""
        form = r"AWS4-HMAC-SHA256 Credential=test-id/(.+), SignedHeaders=(.+), Signature=(.+)"
        found = re.fullmatch(form, self.headers.get("Authorization", ""))
        if not found:
            return False
        scope, names, signature = found.groups()
        time, lines = (
            self.headers["x-amz-date"],
            [f"{n}:{self.headers[n]}" for n in names.split(";")],
        )
        payload = self.headers["x-amz-content-sha256"]
        request = "\n".join(["GET", self.path, "", *lines, "", names, payload])
        digest = hashlib.sha256(request.encode()).hexdigest()
        key = f"AWS4{KEYS['AWS_SECRET_ACCESS_KEY']}".encode()
        for text in (time[:8], region, "s3", "aws4_request"):
            key = hmac.digest(key, text.encode(), "sha256")
        text = f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"
        return hmac.digest(key, text.encode(), "sha256").hex() == signature
