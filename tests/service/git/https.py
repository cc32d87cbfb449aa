"""`git http-backend` behind TLS and a password, for the repositories in the current folder.

It prints its port. While the file `hang` exists it does not answer, and while `down` exists it fails.
It is also a proxy to itself, and notes each use of that in `proxied`.
"""

import base64
import os
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOGIN = "Basic " + base64.b64encode(sys.argv[1].encode()).decode()
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("cert.pem", "key.pem")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        while Path("hang").exists():
            Path("hanging").touch()
            time.sleep(0.01)
        if Path("down").exists():
            return self.answer(502, b"\r\n")
        if self.headers["Authorization"] != LOGIN:
            return self.answer(401, b"WWW-Authenticate: Basic\r\n\r\n")
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        output = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | variables)
        self.answer(200, output)

    do_POST = do_GET

    def do_CONNECT(self):
        Path("proxied").touch()
        self.answer(200, b"\r\n")
        self.server.finish_request(self.connection, self.client_address)

    def answer(self, status, headers_and_body):
        self.wfile.write(b"HTTP/1.0 %d Status\r\n" % status + headers_and_body)


class Server(ThreadingHTTPServer):
    def finish_request(self, request, client_address):
        is_handshake = request.recv(1, 2) == b"\x16"  # 2 is MSG_PEEK
        if not is_handshake:
            return super().finish_request(request, client_address)
        with TLS.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)
            secured.unwrap()

    def handle_error(self, request, client_address):
        """Clients that refuse the certificate, or are killed, are what the tests are after."""


with Server(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
