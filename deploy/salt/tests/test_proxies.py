"""The client behind a proxy that closes connections, and that gives up on long requests."""

import http.client
import http.server
import threading

import pytest

from salt_site import MINION
from saltext.pillard.client import Client
from saltext.pillard.doctor import server_checks
from saltext.pillard.settings import PillardError
from saltext.pillard.wait_time import LongPollTimeout

REPORT = '{"os": "Debian", "saltversion": "3008.7"}'


class Proxy(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.paths.append(self.path)
        if self.server.requests_to_drop:
            self.server.requests_to_drop -= 1
            self.close_connection = True
            return
        pillard = http.client.HTTPConnection("127.0.0.1", self.server.pillards_port, timeout=1.5)
        pillard.request(self.command, self.path, body, dict(self.headers))
        try:
            reply = pillard.getresponse()
        except TimeoutError:
            self.give_up()
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, self.server.date if name == "date" and self.server.date else value)
        self.end_headers()
        self.wfile.write(reply.read())

    def give_up(self):
        self.close_connection = True
        if self.server.answers_504:
            self.send_error(504)

    do_GET = do_PUT = do_POST = forward


@pytest.fixture(scope="module")
def site(example):
    example.own_keys = {name: example.own_keys[name] for name in ("listen", "cache_dir")}
    example.start_pillard(example.sources)
    return example


@pytest.fixture
def proxy(site):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.pillards_port = site.ports["pillard"]
        server.paths, server.requests_to_drop, server.answers_504, server.date = [], 0, True, None
        server.opts = {
            "pillard_client": {"url": f"http://127.0.0.1:{server.server_port}"},
            "pki_dir": str(site.folder / "no-keys"),
            "id": MINION,
            "__role": "minion",
        }
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_request_on_a_connection_that_is_closed_is_repeated_once(site, proxy):
    client = Client(proxy.opts, MINION)
    proxy.requests_to_drop = 1
    assert site.edit() == client.read(REPORT, recompute_volatile=False).pillar()["app"]["n"]
    proxy.requests_to_drop = 3
    with pytest.raises(PillardError, match="cannot be reached"):
        client.read(REPORT, recompute_volatile=False)
    assert proxy.requests_to_drop == 1


@pytest.mark.parametrize("answers_504", [True, False])
def test_a_wait_that_the_proxy_ends_is_no_failure_and_gets_shorter(proxy, answers_504):
    proxy.answers_504 = answers_504
    client, wait = Client(proxy.opts, MINION), LongPollTimeout(2)
    etag = client.read(REPORT, recompute_volatile=False).etag
    for _ in range(2):
        assert client.wait_for_change(REPORT, etag, wait) is None
    assert [path.partition("?")[2] for path in proxy.paths[-3:]] == ["wait=2", "", "wait=1"]


def test_doctor_compares_the_clock_with_the_date_of_the_answer(proxy):
    def clock():
        return next(it for it in server_checks.run(proxy.opts) if it.check == "clock")

    assert clock().level == "ok"
    proxy.date = "Thu, 01 Jan 2026 00:00:00 GMT"
    assert (clock().level, "ahead of" in clock().text) == ("PROBLEM", True)
