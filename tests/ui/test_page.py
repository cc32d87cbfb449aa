"""The web page in real Chromium: signing in, a minion's pillar and the status. Screenshots go to target/screenshots."""

import functools
import http.server
import json
import re
import subprocess
import threading

import pytest
from playwright.sync_api import expect

from page_support import BINARY, HOSTILE, SECRET, TARGET, token
from serving import Reader, serving


@pytest.fixture
def web_server(tmp_path):
    (tmp_path / "zone.json").write_text('{"timezone": "Pacific/Nauru"}')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def value_of(page, key):
    return page.get_by_role("button", name=f"Value of {key},")


def test_a_value_is_fetched_only_when_asked_for_and_its_origin_is_told(page, site):
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui")
        expect(page.locator("#sources")).to_contain_text("watched")
        page.get_by_role("link", name="web2").click()
        page.locator("summary", has_text="nginx").click()
        origin = page.get_by_role("button", name="Origin of timezone")
        expect(origin).to_have_text("hosts/web2.sls:4")
        origin.click()
        expect(page.locator(".story", has_text="Overrode")).to_contain_text("common.sls:6")
        assert not [url for url in page.urls if "/pillar?" in url]
        value_of(page, "nginx:workers").click()
        expect(page.locator(".value code")).to_have_text("16")
        value_of(page, "nginx:workers").click()
        expect(page.locator(".value code")).to_have_count(0)

        page.locator("summary", has_text="database").click()
        page.get_by_label("pillarenv").fill("dev")
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Origin of database:name")).to_be_visible()
        page.get_by_label("pillarenv").fill("nowhere")
        page.keyboard.press("Enter")
        expect(page.locator("#pillar")).to_contain_text("no root or remote serves")


def test_a_lookup_shows_as_an_origin_and_its_server_as_a_source(page, site, web_server):
    address = f"http://127.0.0.1:{web_server.server_port}"
    with (site / "master.yaml").open("a") as config:
        config.write(f"ext_pillar: [http_json: {{url: '{address}/zone.json'}}]\n")
    with serving([BINARY], site, {}) as server:
        # The first read of such a pillar counts as a change, on which the page would build its tree again.
        Reader(server).read("web2")
        page.goto(f"http://{server.address}/ui#web2")
        page.get_by_role("button", name="Origin of timezone").click()
        lines = page.locator(".story p")
        expect(lines.first).to_have_text(re.compile(rf"Set by .*, from .*{address}/zone.json$"))
        expect(lines.nth(1)).to_have_text(re.compile(r"Overrode .*web2.sls:4$"))

        page.reload()
        row = page.locator("#sources li", has_text=address)
        expect(row.locator(".badge")).to_have_text("answered")
        expect(row).to_contain_text("HTTP · last answer")
        # The tree needs the web server too, so it must have loaded before that stops.
        expect(value_of(page, "timezone")).to_be_visible()
        web_server.shutdown()
        web_server.server_close()
        value_of(page, "timezone").click()
        expect(page.locator(".value")).to_contain_text(["cannot be reached"])
        page.reload()
        expect(row.locator(".badge")).to_have_text("failing")
        expect(row).to_contain_text("cannot be reached")


def test_each_kind_of_source_has_its_label(page, site):
    time = "2026-01-01T00:00:00Z"
    rows = [("vault", time), ("postgres", time), ("mine", time), ("mine", None)]
    sources = [{"kind": kind, "name": "name", "last_verified": verified} for kind, verified in rows]
    page.route("**/status?", lambda route: route.fulfill(json=route.fetch().json() | {"sources": sources}))
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui")
        expect(page.locator("#sources .badge")).to_have_text(["answered", "answered", "read", "received"])
        expect(page.locator("#sources .note")).to_contain_text(["Vault", "PostgreSQL", "mine", "mine"])
        page.unroute_all(behavior="wait")


def test_changes_and_failures_show_as_they_happen_and_a_lost_server_does(page, site):
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui#web2")
        page.locator("summary", has_text="nginx").click()
        value_of(page, "nginx:port").click()
        expect(page.locator(".value code")).to_have_text("80")
        (site / "pillar/base/hosts/web2.sls").write_text("nginx: {port: 81, added: 1}")
        expect(value_of(page, "nginx:added")).to_be_visible()
        expect(page.locator("#changes li")).to_have_text([re.compile("web2$")])
        expect(page.locator(".value code")).to_have_count(0)
        expect(value_of(page, "nginx:port")).to_be_focused()
        (site / "pillar/base/hosts/web2.sls").write_text("a: {{ nothing }}")
        expect(page.locator("#failing")).to_contain_text("web2.sls:1")
        expect(page.locator("#pillar")).to_contain_text("nothing is undefined")
        for part in ["#pillar", "#failing"]:
            expect(page.locator(f"{part} p code").first).to_have_text("nothing")
    expect(page.locator("#link")).to_contain_text("out of date")


def test_it_works_by_keyboard_alone(page, site):
    with serving([BINARY], site, SECRET) as server:
        page.goto(f"http://{server.address}/ui")
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type(token("--operator", "ops") + "\n")
        expect(page.locator("#link")).to_have_text("live")
        page.keyboard.type("/G@role:web\n")
        expect(page.locator("#found")).to_have_text("2 minions")
        for key in ["Tab", "Tab", "ArrowDown", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#pillar-title")).to_have_text("web2")
        expect(page.locator("#pillar-title")).to_be_focused()
        for key in ["Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
        expect(value_of(page, "a:b")).to_be_visible()
        for key in ["Tab", "Space"]:
            page.keyboard.press(key)
        expect(page.locator(".value code")).to_have_text('"it works"')


def test_its_data_needs_an_operator_for_as_long_as_it_shows(page, site):
    revoked, operator = site / "revoked", token("--operator", "ops")
    revoked.touch()
    variables = SECRET | {"PILLARD_REVOKED_TOKENS": str(revoked)}
    with serving([BINARY], site, variables) as server:
        page.goto(f"http://{server.address}/ui#web1")
        for refused, why in [("wröng", "token"), (token("--minion", "web1"), "only an operator")]:
            page.locator("#token").fill(refused)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(why)
            assert "nginx" not in page.content()
        page.locator("#token").fill(operator)
        page.keyboard.press("Enter")
        expect(page.locator("#pillar")).to_contain_text("nginx")
        subprocess.run([BINARY, "token", "--revoke", operator], env=variables, check=True)
        expect(page.get_by_role("alert")).to_contain_text("revoked")
        assert "nginx" not in page.content() and not [url for url in page.urls if operator in url]


def test_ids_keys_values_and_errors_stay_text(page, site):
    pillar = {HOSTILE: {"a:b;": f"</code><script>alert(1)</script>{HOSTILE}", "__proto__": 2**70}}
    (site / "inventory.yaml").write_text(json.dumps({HOSTILE: {}, "broken": {}}))
    (site / "pillar/base/top.sls").write_text("base: {'*': ['<b>'], broken: ['<i>']}")
    (site / "pillar/base/<b>.sls").write_text(f"#!json\n{json.dumps(pillar)}")
    with serving([BINARY], site, {}) as server:
        answer = page.goto(f"http://{server.address}/ui")
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        page.get_by_role("link", name=HOSTILE).click()
        expect(page.locator("#pillar-title")).to_have_text(HOSTILE)
        page.locator("summary").click()
        expect(page.locator(".key")).to_have_text([HOSTILE, *pillar[HOSTILE]])
        for control in page.locator("#pillar button").all():
            control.click()
        expect(page.locator(".value code")).to_have_text([json.dumps(it) for it in pillar[HOSTILE].values()])
        expect(page.locator(".story").first).to_contain_text("<b>.sls:2")
        expect(page.locator("#failing p code")).to_contain_text(["<i>"])
        page.get_by_label("Target").fill("<b> and")
        page.keyboard.press("Enter")
        expect(page.locator("#found")).to_contain_text("is wrong")
        assert page.locator("main img, main script, main b, main i").count() == 0


def test_ten_thousand_minions_and_keys_make_a_small_page(page, site):
    (site / "inventory.yaml").write_text(json.dumps({f"m{n:05}": {} for n in range(10_000)}))
    (site / "pillar/base/top.sls").write_text("base: {'*': [all], m09999: [many]}")
    (site / "pillar/base/all.sls").write_text("n: 1")
    (site / "pillar/base/many.sls").write_text(json.dumps({f"key{n}": n for n in range(10_000)}))
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui")
        expect(page.locator("#found")).to_have_text("10,000 minions")
        page.get_by_role("button", name="Show more").click()
        expect(page.get_by_role("link", name="m00100")).to_be_focused()
        page.get_by_label("Target").fill("m09999")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="m09999").click()
        page.get_by_role("button", name="Show more of 10,001 keys").click()
        expect(value_of(page, "key199")).to_be_focused()
        (site / "pillar/base/all.sls").write_text("n: [")
        expect(page.locator("#counts")).to_have_text("10,000 minions, 10,000 failing")
        expect(page.locator("#changes")).to_contain_text("more")
        assert page.locator("*").count() < 4000


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_fits_a_phone(page, site, scheme):
    with serving([BINARY], site, {}) as server:
        page.emulate_media(color_scheme=scheme)
        page.goto(f"http://{server.address}/ui#web2")
        expect(page.locator("#link")).to_have_text("live")
        (site / "pillar/base/roles/cache.sls").write_text("redis:\n  maxmemory: {{ memory }}\n")
        for key in ["nginx", "database"]:
            page.locator("summary", has_text=key).click()
        value_of(page, "nginx:workers").click()
        page.get_by_role("button", name="Origin of timezone").click()
        expect(page.locator(".story", has_text="Overrode")).to_be_visible()
        expect(page.locator("#failing")).to_contain_text("cache.sls:2")
        background = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        assert (int(re.findall(r"\d+", background)[0]) < 128) == (scheme == "dark")
        page.screenshot(path=TARGET / f"screenshots/{scheme}.png")
        page.set_viewport_size({"width": 380, "height": 720})
        assert page.locator("html").evaluate("html => html.scrollWidth") == 380
        page.screenshot(path=TARGET / f"screenshots/{scheme}-phone.png", full_page=True)


def test_a_stream_that_a_load_balancer_ends_is_taken_up_again_without_a_warning(page, site):
    page.add_init_script("""
        const plainFetch = fetch;
        window.fetch = (url, options) => {
          if (!url.startsWith("events")) return plainFetch(url, options);
          window.stream = new AbortController();
          return plainFetch(url, { ...options, signal: stream.signal });
        };
    """)
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui")
        expect(page.locator("#link")).to_have_text("live")
        # The page takes a stream that ends within two seconds for a failure.
        page.wait_for_timeout(2100)
        with page.expect_request(re.compile("/events")):
            page.evaluate("""() => {
                const link = document.getElementById("link");
                window.shown = [];
                new MutationObserver(() => shown.push(link.textContent)).observe(link, { childList: true });
                stream.abort();
            }""")
        assert "no connection" not in str(page.evaluate("shown"))
