"""The page's views of the whole fleet, which are the rollout and the search by key, and their addresses."""

import json
import re
import subprocess
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from page_support import BINARY, HOSTILE, SECRET, TARGET, token
from serving import Reader, serving


def catch_up(reader, *minions):
    """Has each minion take its pillar, and then send the ETag."""
    for minion in minions:
        for _ in range(2):
            reader.read(quote(minion, safe=""))


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in [["init", "--initial-branch=master"], ["add", "--all"], ["commit", "--message=next"]]:
        subprocess.run(git + words, check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:8]


def section(page, title):
    return page.locator("#rollout section", has=page.get_by_role("heading", name=title))


def test_the_root_leads_to_the_page_and_a_rollout_advances_on_it(page, site):
    with serving([BINARY], site, {}) as server:
        reader = Reader(server)
        page.goto(f"http://{server.address}/")
        page.get_by_role("link", name="Rollout").click()
        expect(page.locator("#rollout")).to_contain_text("No minion has asked")
        catch_up(reader, "web1", "web2", "db1")
        expect(page.locator(".legend li")).to_have_text(["3 current", "0 behind", "0 failing", "1 unseen"])
        expect(page.locator("#rollout .badge")).to_have_text("complete")
        with (site / "pillar/base/roles/web.sls").open("a") as file:
            file.write("added: 1\n")
        expect(section(page, "Behind").get_by_role("link")).to_have_text(["web1", "web2"])
        expect(page.locator("#rollout .badge")).to_have_text("waiting")
        catch_up(reader, "web1")
        expect(section(page, "Behind").get_by_role("link")).to_have_text(["web2"])
        catch_up(reader, "web2")
        expect(page.locator("#rollout .badge")).to_have_text("complete")


def test_each_view_has_an_address_that_can_be_shared_and_none_shows_a_value(page, site):
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui#/query")
        expect(page.locator("#link")).to_have_text("live")
        page.keyboard.type("/nginx:workers")
        page.keyboard.press("Tab")
        page.keyboard.type("G@role:web\n")
        expect(page.locator("#query")).to_contain_text("2 values in 2 minions")
        expect(page.locator(".group", has_text="web2")).to_contain_text("roles/web.sls:8")
        assert not [url for url in page.urls if "show_values" in url]
        page.get_by_role("button", name="Show values").click()
        expect(page.locator(".group", has_text="web2").locator(".value")).to_have_text("16")
        expect(page.get_by_role("button", name="Hide values")).to_be_focused()
        assert page.url.endswith("/ui#/query?target=G%40role%3Aweb&key=nginx%3Aworkers")
        page.reload()
        expect(page.get_by_label("Key", exact=True)).to_have_value("nginx:workers")
        expect(page.locator(".group")).to_have_count(2)
        expect(page.locator(".value")).to_have_count(0)

        page.locator("#query").get_by_role("link", name="web2").click()
        expect(page.locator("#pillar-title")).to_have_text("web2")
        page.get_by_label("pillarenv").fill("dev")
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(r"/ui#web2\?pillarenv=dev$"))
        page.go_back()
        page.go_back()
        expect(page.locator(".group")).to_have_count(2)
        page.get_by_role("link", name="Rollout").click()
        expect(page.get_by_label("Minions to follow")).to_have_value("G@role:web")
        expect(page.locator(".legend")).to_contain_text("2 unseen")


def test_a_shown_value_is_hidden_again_after_a_change_and_after_signing_out(page, site):
    (site / "pillar/base/hosts/web2.sls").write_text("n: 1.0")
    with serving([BINARY], site, SECRET) as server:
        page.goto(f"http://{server.address}/#/query?key=n")
        page.locator("#token").fill(token("--operator", "ops"))
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Show values").click()
        expect(page.locator(".value")).to_have_text("1.0")
        (site / "pillar/base/hosts/web2.sls").write_text(f"n: {2**70}")
        page.get_by_role("button", name="Show values").click()
        expect(page.locator(".value")).to_have_text(str(2**70))
        page.get_by_role("button", name="Sign out").click()
        assert str(2**70) not in page.content() and "web2" not in page.content()


def test_a_failure_names_its_commit_and_a_root_of_two_environments_is_listed_once(page, site):
    (site / "remote").mkdir()
    (site / "remote/top.sls").write_text("base: {web1: [broken]}")
    (site / "remote/broken.sls").write_text("a: {{ nothing }}")
    short_id = commit(site / "remote")
    config = {
        "pillar_roots": {"base": ["pillar/base"], "qa": ["pillar/base"]},
        "ext_pillar": [{"git": [f"master file://{site}/remote"]}],
        "pillard": {"inventory": "inventory.yaml"},
    }
    (site / "master.yaml").write_text(json.dumps(config))
    with serving([BINARY], site, {}) as server:
        page.goto(f"http://{server.address}/ui#web1")
        expect(page.locator("#pillar")).to_contain_text(f"At commit {short_id}")
        expect(page.locator("#failing")).to_contain_text(f"broken.sls:1 at {short_id}")
        expect(page.locator("#sources li", has_text="pillar/base").locator(".note")).to_contain_text(
            "base, qa"
        )
        page.get_by_role("link", name="Rollout").click()
        expect(section(page, "Failing")).to_contain_text(f"broken.sls:1 at {short_id}")
        expect(section(page, "Failing").locator("p code").first).to_have_text("nothing")


def test_ids_keys_values_causes_and_addresses_stay_text(page, site):
    (site / "inventory.yaml").write_text(json.dumps({HOSTILE: {}, "broken": {}}))
    (site / "pillar/base/top.sls").write_text("base: {'*': ['<b>'], broken: ['<i>`<u>']}")
    (site / "pillar/base/<b>.sls").write_text(f"#!json\n{json.dumps({HOSTILE: f'</code>{HOSTILE}'})}")
    with serving([BINARY], site, {}) as server:
        Reader(server).read(quote(HOSTILE, safe=""))
        markup = page.locator("main img, main b, main i, main u")
        page.goto(f"http://{server.address}/ui#/query?key=*")
        page.get_by_role("button", name="Show values").click()
        expect(page.locator(".value")).to_have_text(json.dumps(f"</code>{HOSTILE}"))
        expect(page.locator(".group .note code")).to_contain_text([HOSTILE, "<b>.sls"])
        assert markup.count() == 0
        page.goto(f"http://{server.address}/ui#/rollout")
        expect(section(page, "Failing")).to_contain_text("<u>")
        assert markup.count() == 0
        section(page, "Behind").get_by_role("link", name=HOSTILE).click()
        expect(page.locator("#pillar-title")).to_have_text(HOSTILE)
        page.goto(f"http://{server.address}/ui#/rollout?target={quote(HOSTILE)}")
        expect(page.locator("#rollout")).to_contain_text("is wrong")
        for odd in ["%", "/nowhere", "?__proto__=1&view=query", "/query?key=%ff"]:
            page.goto(f"http://{server.address}/ui#{odd}")
            expect(page.locator("nav [aria-current]")).to_have_count(1)
        assert markup.count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_ten_thousand_minions_make_small_views_that_fit_a_phone(page, site, scheme):
    minions = [f"web{n:05}" for n in range(10_000)]
    (site / "inventory.yaml").write_text(json.dumps({minion: {} for minion in minions}))
    (site / "pillar/base/top.sls").write_text("base: {'*': [all], 'web0000?': [canary], 'web0001?': [old]}")
    (site / "pillar/base/all.sls").write_text("nginx:\n  port: 443\nhost: {{ grains.id }}")
    (site / "pillar/base/canary.sls").write_text("nginx:\n  port: 8443")
    (site / "pillar/base/old.sls").write_text("nginx:\n  port: 80")

    def take_screenshots(view):
        assert page.locator("*").count() < 2000
        page.screenshot(path=TARGET / f"screenshots/{view}-{scheme}.png")
        page.set_viewport_size({"width": 380, "height": 720})
        assert page.locator("html").evaluate("html => html.scrollWidth") == 380
        page.screenshot(path=TARGET / f"screenshots/{view}-{scheme}-phone.png")
        page.set_viewport_size({"width": 1280, "height": 720})

    with serving([BINARY], site, {}) as server:
        reader = Reader(server)
        catch_up(reader, *minions[:1500])
        with (site / "pillar/base/all.sls").open("a") as file:
            file.write("\nadded: 1")
        catch_up(reader, *minions[:1100])
        (site / "pillar/base/canary.sls").write_text("nginx:\n  port: {{ port }}")
        page.emulate_media(color_scheme=scheme)
        page.goto(f"http://{server.address}/ui#/rollout")
        expect(page.locator(".legend li")).to_have_text(
            ["1,090 current", "400 behind", "10 failing", "8,500 unseen"]
        )
        expect(section(page, "Behind")).to_contain_text("And 300 more minions")
        take_screenshots("rollout")

        page.goto(f"http://{server.address}/ui#/query?key=host")
        expect(page.locator("#query")).to_contain_text("And 9,890 more values")
        assert page.locator("*").count() < 2000
        page.goto(f"http://{server.address}/ui#/query?key=nginx:port")
        expect(page.locator("#query")).to_contain_text("2 values in 9,990 minions")
        page.get_by_role("button", name="Show values").click()
        expect(page.locator(".value")).to_have_text(["443", "80"])
        take_screenshots("query")
