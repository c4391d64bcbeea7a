"""The web page, in headless Chromium. Screenshots go beside the program, into screenshots/."""

import json
import pathlib
import re
import shutil

import pytest
import rig
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
HOSTILE_NAME = "<img src=x onerror=alert(1)>"
ENDLESS = {"max_tokens": 4000, "ignore_eos": True, "logit_bias": {"97": 100}, "reasoning_effort": "none"}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60000)


@pytest.fixture(scope="module")
def browser(request):
    if "sanitize" in pathlib.Path(request.config.getoption("program")).parts:
        pytest.skip("the plain build drives the page; tests/tools/serve has its routes under the sanitizers")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])


@pytest.fixture(scope="module")
def url(start):
    with start("--alias", HOSTILE_NAME, "--cache", "25%") as started:
        yield started.url


class Visit:
    def __init__(self, context, url, folder):
        self.url, self.folder, self.faults = url, folder, []
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else self.faults.append(dialog))
        page.on("request", lambda sent: sent.url.startswith((url, "blob:")) or self.faults.append(sent.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.last = page.locator("article.assistant").last
        self.answer = self.last.locator(".answer")
        page.goto(url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.page.get_by_label("Message", exact=True).fill(text)
        self.button("Send").click()

    def ask(self, text):
        self.send(text)
        expect(self.last.locator("footer")).to_contain_text("tok/s")

    def hold_answers(self):
        self.page.route("**/completions", lambda _: None)

    def shoot(self, name):
        self.page.screenshot(path=self.folder / f"{name}.png")


@pytest.fixture
def visit(browser, request):
    """Opens the page in a fresh profile, which holds `stored`. No script may fail, and nothing may go elsewhere."""
    visits = []
    folder = pathlib.Path(request.config.getoption("program")).with_name("screenshots")

    def opened(url, stored=None, **settings):
        items = [{"name": f"sluice:{name}", "value": json.dumps(value)} for name, value in (stored or {}).items()]
        context = browser.new_context(storage_state={"origins": [{"origin": url, "localStorage": items}]}, **settings)
        visits.append(Visit(context, url, folder))
        return visits[-1]

    yield opened
    for one in visits:
        one.page.context.close()
        assert one.faults == []


def keyed(**settings):
    return {"key": rig.KEY, "settings": settings}


def skip_without_markdown(page):
    if not page.evaluate("'marked' in globalThis"):
        pytest.skip("the page was built without libjs-marked")


def test_the_key_is_asked_for_and_remembered(visit, url):
    page = visit(url).page
    expect(page.locator("#key-reason")).to_contain_text("needs a key")
    page.keyboard.type("wröng €\n")
    expect(page.locator("#key-reason")).to_contain_text("refused that key")
    page.keyboard.type(f" {rig.KEY} \n")
    expect(page.locator("#model")).to_have_text(HOSTILE_NAME)
    page.reload()
    expect(page.locator("#model")).to_have_text(HOSTILE_NAME)
    expect(page.locator("#key")).to_be_hidden()


def test_a_chat_by_keyboard_shows_markdown_and_outlasts_a_reload(visit, url):
    one = visit(url, keyed(), permissions=["clipboard-read", "clipboard-write"])
    page = one.page
    skip_without_markdown(page)
    reply = "A **gate**:\n\n```c\nif (a < b && c)\n```\n\n| x | y |\n|---|--:|\n| 1<br>2 | 3 |\n\n"
    reply += "3. [more](https://example.com/a)\n\n" + r"~5 or 1~2 \(x\) ~~no~~"
    page.keyboard.insert_text(rig.script(rig.think("Water, *mostly*.") + reply, "Second."))
    page.keyboard.press("Enter")
    expect(one.last.locator("footer")).to_contain_text("tok/s")
    page.keyboard.type("And?\n")
    expect(one.answer).to_have_text("Second.")
    expect(one.last.locator("footer")).to_contain_text("reused")
    page.keyboard.type("Unsent")

    page.reload()
    first = page.locator("article.assistant").first
    expect(page.locator("article")).to_have_count(4)
    expect(page.get_by_label("Message", exact=True)).to_have_value("Unsent")
    expect(first.locator("strong")).to_have_text("gate")
    expect(first.locator("td").last).to_have_css("text-align", "right")
    assert first.locator("td").first.inner_text() == "1\n2"
    expect(first.locator(".answer > p").last).to_have_text(r"~5 or 1~2 \(x\) no")
    expect(first.locator("del")).to_have_text("no")
    expect(first.locator("ol[start='3'] a")).to_have_attribute("href", "https://example.com/a")
    expect(first.get_by_text("mostly")).to_be_hidden()
    first.get_by_text("Reasoning").click()
    expect(first.locator("details em")).to_have_text("mostly")
    first.locator("figure").get_by_role("button").click()
    assert page.evaluate("navigator.clipboard.readText()") == "if (a < b && c)"
    one.shoot("chat")


# In lower case, the schemes would begin a new script for the model.
HOSTILE = """<script>alert(1)</script> <img src=x onerror=alert(2)> <iframe src="/status"></iframe>

<style>body { display: none }</style>

[a](javaScript:alert(3)) [b](JaVaScRiPt&#58;alert(4)) [c](data:text/html,x) <javaScript:alert(5)> [d](/status)
![e](http://127.0.0.1:9/leak "x\\" onload=\\"alert(6)") [f][g] `<b>` &lt;i&gt;

[g]: vbScript:x

```"><svg onload=alert(7)>
</code></pre><u>
```
"""


def test_hostile_text_stays_text(visit, url):
    one = visit(url, keyed(reasoning_effort="none"))
    skip_without_markdown(one.page)
    one.ask(HOSTILE_NAME + rig.script(HOSTILE))
    for part in ("<script>alert(1)</script>", "<style>", "<b> <i>", "</code></pre><u>", "[image: e]"):
        expect(one.answer).to_contain_text(part)
    expect(one.page.locator("article.user p")).to_contain_text(HOSTILE_NAME)
    expect(one.page.locator("#shelf li")).to_contain_text(HOSTILE_NAME)
    expect(one.page.locator("main :is(script, style, img, iframe, svg[onload], b, i, u)")).to_have_count(0)
    assert one.answer.locator("a").evaluate_all("links => links.map(a => a.href)") == ["http://127.0.0.1:9/leak"]
    one.shoot("hostile")


def test_tangled_markdown_and_damaged_storage_leave_the_page_working(visit, url):
    tangles = [">" * 20000, "*a " * 20000, "[" * 20000, "- " * 3000 + "x", "![[]()" * 8000]
    tangles += [("*a " * 1400 + "\n\n") * 5, "```a`\n" + "*a " * 4000]
    messages = [{"role": role, "content": text} for text in tangles for role in ("user", "assistant")]
    tangled = {"version": 1, "id": "a", "changed": 1, "messages": messages}
    stored = {"current": "a", "conversation:a": tangled, "conversation:b": {"version": 1, "messages": [None]}}
    one = visit(url, keyed() | stored)
    expect(one.page.locator("article")).to_have_count(len(messages))
    for index in (-2, -1):
        expect(one.page.locator(".answer").nth(index).locator(".verbatim")).to_have_count(1)
    expect(one.page.locator("#shelf li")).to_have_count(1)
    one.page.get_by_role("button", name="Delete").click()
    expect(one.page.locator("#welcome")).to_be_visible()
    assert one.page.evaluate("Object.keys(localStorage).filter(name => name.includes('conversation'))") == [
        "sluice:conversation:b"
    ]


def test_settings_reach_the_request_and_regenerating_replaces_the_reply(visit, url):
    one = visit(url, keyed(), color_scheme="light")
    one.button("Settings").click()
    expect(one.page.get_by_label("Temperature")).to_have_attribute("placeholder", "0.8")
    for label, value in {"System message": "Be brief.", "Temperature": "0", "Most tokens": "5"}.items():
        one.page.get_by_label(label).fill(value)
    one.page.get_by_label("Colours").select_option("dark")
    one.shoot("settings")
    one.button("Save").click()
    expect(one.page.locator("html")).to_have_css("color-scheme", "dark")
    one.ask(rig.script("More than five tokens of text."))
    expect(one.last.locator("footer")).to_contain_text("reached the limit")

    with one.page.expect_request("**/completions") as sent:
        one.button("Regenerate").click()
    body = sent.value.post_data_json
    assert (body["temperature"], body["max_tokens"]) == (0, 5)
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    expect(one.last.locator("footer")).to_contain_text("5 tokens")
    expect(one.page.locator("article")).to_have_count(2)
    with one.page.expect_download() as download:
        one.page.get_by_role("button", name="Export").click()
    assert len(json.loads(download.value.path().read_text())["messages"]) == 2


def test_neither_a_reload_nor_a_second_tab_loses_an_answer(visit, url):
    one = visit(url, keyed(max_tokens=20))
    one.ask(rig.script("Kept.", "Other."))
    one.hold_answers()
    one.button("Regenerate").click()
    one.page.reload()
    expect(one.answer).to_have_text("Kept.")
    assert one.last.locator(".failure").is_hidden()

    one.send("Here.")
    other = Visit(one.page.context, url, one.folder)
    other.page.locator("#shelf li button").first.click()
    with other.page.expect_request("**/completions") as sent:
        other.ask("There.")
    assert sent.value.post_data_json["messages"][2:] == [{"role": "user", "content": "Here.\n\nThere."}]
    expect(one.page.locator("#shelf li")).to_have_count(2)
    one.button("Stop").click()
    expect(one.last.locator("footer")).to_contain_text("Stopped.")
    one.page.locator("#shelf li").last.get_by_role("button").first.click()
    expect(one.answer).to_have_text("Other.")
    assert other.faults == []


def test_a_refusal_is_shown_and_the_message_can_be_edited(visit, url):
    one = visit(url, keyed())
    one.send("\u00a7" * 5000)
    expect(one.last.get_by_role("alert")).to_contain_text("maximum context length")
    one.button("Edit").click()
    expect(one.page.get_by_label("Message", exact=True)).to_have_value("\u00a7" * 5000)
    expect(one.page.locator("article")).to_have_count(0)
    expect(one.page.locator("#shelf li")).to_have_count(1)


def test_the_pager_is_shown_on_a_phone(visit, url):
    one = visit(url, keyed(max_tokens=20), viewport={"width": 360, "height": 720}, is_mobile=True, has_touch=True)
    page = one.page
    one.ask(rig.script("A reply on a small screen."))
    one.shoot("phone-chat")
    page.get_by_role("link", name="Pager").click()
    expect(page.locator("#map-legend")).to_contain_text(re.compile(r"RAM: \d+Drive: \d+"))
    expect(page.locator("#times")).to_contain_text("Waiting for reads")
    expect(page.locator("#curve")).to_contain_text("now, at 2")
    expect(page.locator("#drives")).to_contain_text("GB/s")
    expect(page.locator("#speed-chart path, #hit-chart path")).to_have_count(2)
    page.locator("#map").press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#map-readout")).to_contain_text("Layer 1, expert 0")
    assert page.locator("#map").evaluate("map => map.getContext('2d').getImageData(map.width - 2, 1, 1, 1).data[3]"), (
        "the map is blank"
    )
    assert page.evaluate("[document.body, pager].every(box => box.scrollWidth <= innerWidth)")
    one.shoot("phone-pager")


def test_a_slow_server_shows_progress_stops_and_goes_away(visit, start, model):
    slowly = ["--cache", "0", "--spec", "off", "--drive", f"{model.parent}@16M"]
    with start(*slowly, prefill_s=2) as started:
        one = visit(started.url, keyed(**ENDLESS))
        one.send("Go on.")
        expect(one.last.locator(".wait")).to_contain_text(re.compile(r"Reading the prompt: \d+ of \d+ tokens, about"))
        expect(one.answer).to_contain_text("aaa")
        one.page.keyboard.press("Escape")
        expect(one.last.locator("footer")).to_contain_text("Stopped.")
        one.page.get_by_role("link", name="Pager").click()
        expect(one.page.locator("#figures div").last).to_have_text("Requests0")
        one.page.get_by_role("link", name="Chat").click()

        one.send("Again.")
        expect(one.page.locator(".answer").nth(1)).to_contain_text("aaa")
    expect(one.last.get_by_role("alert")).to_contain_text("server")
    expect(one.page.locator("#server-notice")).to_contain_text("does not answer")
    one.button("Regenerate").click()
    expect(one.last.get_by_role("alert")).to_contain_text("does not answer")
    expect(one.answer).to_contain_text("aaa")
    one.shoot("gone")

    slowly[-1] = f"{model.parent}@100K"
    with start(*slowly, "--port", started.url.rpartition(":")[2], awaits_loading=False):
        expect(one.page.locator("#server-notice")).to_contain_text(
            re.compile(r"Loading the model: [\d.]+% of .*, about .* left")
        )
    with start("--port", started.url.rpartition(":")[2]):
        expect(one.page.locator("#server-notice")).to_be_hidden()
