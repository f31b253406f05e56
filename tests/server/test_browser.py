"""The web app in Chromium. `--basetemp DIR` keeps a screenshot of each view."""

import csv
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from wildhash import Library
from wildhash.server.guard import Access

SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page. By the end it must have had no script error, and asked nothing of any other server."""
    pages, faults = [], []

    def visit(link, screen="phone", at=""):
        pages.append(page := browser.new_page(**SCREENS[screen]))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith((link, "blob:", "data:")) or faults.append(one.url))
        page.goto(link + at)
        return page

    yield visit
    for page in pages:
        page.context.close()
    assert not faults


@pytest.fixture
def look(tmp_path):
    """Keep a screenshot, and check that the view fits the screen and passes axe's rules for accessibility."""

    def look(page, name):
        page.screenshot(path=tmp_path / f"{name}.png")
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        results = Axe().run(page)
        assert not results.violations_count, results.generate_report()

    return look


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def until(page, condition):
    """Playwright's own wait evaluates text as code, which the page's policy forbids."""
    for _ in range(600):
        if page.evaluate(condition):
            return
        page.wait_for_timeout(50)
    pytest.fail(f"never true: {condition}")


@pytest.mark.parametrize("screen", SCREENS)
def test_a_survey_is_searched_reviewed_plotted_and_exported(visit, look, api, survey, screen):
    page = visit(api.link, screen)
    expect(page.locator("#status")).to_contain_text("in 14 files")
    page.get_by_role("combobox").fill("red")
    page.get_by_role("option", name="red fox").click()
    confident = page.locator("#confident .hit:visible")
    expect(confident).to_have_count(6)
    expect(page.locator("#closest .hit").first).to_be_visible()
    look(page, "hits")

    press(page, "fox2.png is wrong")
    expect(page.get_by_label("fox2.png is wrong")).to_have_attribute("aria-pressed", "true")
    page.locator("#shown").select_option("none")
    expect(confident).to_have_count(5)
    press(page, "Select all")
    press(page, "✓ Right")
    expect(confident).to_have_count(0)
    assert sorted(survey.verdicts("red fox").values()) == ["right"] * 5 + ["wrong"]
    press(page, "Undo")
    expect(confident).to_have_count(5)

    confident.filter(has_text="\u00d73").locator(".open").click()
    page.get_by_role("button", name="Frame 3 of 3").click()
    expect(page.locator("#viewer-title")).to_contain_text("burst2.png")
    until(page, "document.querySelector('#stage img').naturalWidth")
    look(page, "burst")
    press(page, "Close")

    press(page, "Activity")
    expect(page.locator("#activity")).to_contain_text("5 events")
    expect(page.get_by_role("img", name="from 2024-05-01 to 2024-05-06")).to_be_visible()
    look(page, "activity")
    press(page, "Close")

    press(page, "Filters")
    page.get_by_label("Hours").fill("20:00-21:00")
    look(page, "filters")
    press(page, "Apply")
    expect(confident).to_have_count(2)
    press(page, "Export")
    with page.expect_download() as download:
        press(page, "Download")
    with download.value.path().open() as file:
        assert sorted(row["verdict"] for row in csv.DictReader(file)) == ["", "", "wrong"]
    page.go_back()
    expect(confident).to_have_count(5)


def test_the_keyboard_alone_reviews_and_teaches(visit, api, survey):
    page = visit(api.link, "desktop")
    expect(page.locator("#status")).to_contain_text("in 14 files")
    page.keyboard.press("/")
    page.keyboard.type("grey h")
    expect(page.get_by_role("option", name="grey heron")).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#confident .hit")).to_have_count(3)
    for key in ["Tab"] * 9 + ["r", "Enter", "ArrowRight", "w", "ArrowRight", "r", "u"]:
        page.keyboard.press(key)
    expect(page.locator("#bar-text")).to_contain_text("Undone")
    page.keyboard.press("Escape")
    expect(page.locator("#confident .open").nth(2)).to_be_focused()
    assert [hit.verdict for hit in survey.search("grey heron", None)] == ["right", "wrong", None]
    press(page, "More")
    page.get_by_label("Name to teach").fill("Long Legs")
    page.keyboard.press("Enter")
    expect(page.locator("#settings")).to_contain_text("1 example and 1 counter-example")


def test_sound_and_video_play_from_their_moment(visit, look, api):
    page = visit(api.link, at="#q=tawny+owl")
    page.locator("#confident .open", has_text="0:15").click()
    until(page, "document.querySelector('audio').played.length")
    assert page.evaluate("document.querySelector('audio').played.start(0)") == pytest.approx(15, abs=0.1)
    until(page, "document.querySelector('.spectrogram img').naturalWidth")
    look(page, "sound")
    press(page, "More like this")
    expect(page.locator("#status")).to_contain_text("More like")
    expect(page.locator("#confident .open", has_text="0:03")).to_be_visible()

    page.goto(f"{api.link}#q=lion&kind=video")
    page.locator(".open", has_text="0:03").click()
    until(page, "document.querySelector('video').played.length")
    # Chromium cannot play this AVI, so it gets a clip that starts two seconds early.
    assert "clip?start_s=1&" in page.evaluate("document.querySelector('video').src")
    assert page.evaluate("document.querySelector('video').played.start(0)") == pytest.approx(2, abs=0.25)


def test_a_photo_from_the_phone_is_searched_with_identified_and_added(visit, look, api, survey, zoo, tmp_path):
    page = visit(api.link)
    with page.expect_file_chooser() as chooser:
        press(page, "Upload a photo or recording")
    chooser.value.set_files(zoo.photo(tmp_path / "mine.png", "grey heron"))
    expect(page.locator("#confident .hit:has(img:not(.heard))")).to_have_count(3)
    press(page, "Identify")
    expect(page.locator("output")).to_contain_text("grey heron (")
    press(page, "Add to library")
    expect(page.locator("output")).to_have_text("Added.")
    assert survey.info()["files"] == 15
    for theme in ("dark", "red"):
        press(page, "More")
        page.get_by_label("Colours").select_option(theme)
        press(page, "Close")
        look(page, theme)


def test_names_and_queries_stay_text(visit, api):
    page = visit(api.link, at="#q=grey heron <b>bold</b>")
    page.locator(".open", has_text="<img src=x").click()
    expect(page.locator("#viewer-title")).to_contain_text('<img src=x onerror="document.title=1">&.png')
    expect(page.locator("#status")).to_contain_text("<b>bold</b>")
    assert page.locator("b, img[src=x]").count() == 0


def test_empty_locked_and_failed_states_say_what_to_do(visit, serve, survey, zoo, tmp_path):
    page = visit(serve(Library(tmp_path / "none", zoo.bundle)).link)
    expect(page.locator("#status")).to_contain_text("wildhash add FOLDER")
    link = serve(survey, Access("a-token-for-the-tests")).link
    page = visit(link)
    expect(page.locator("#fault")).to_contain_text("scan the code")
    page.goto(f"{link}?token=a-token-for-the-tests")
    expect(page.locator("#status")).to_contain_text("in 14 files")
    assert page.url == link
    page.goto(f"{link}#q=red+fox&after=2030")
    expect(page.locator("#status")).to_contain_text("Clear the filters")
    page.context.set_offline(True)
    press(page, "Search")
    expect(page.locator("#fault")).to_contain_text("Wi-Fi")
    page.context.set_offline(False)
    page.goto(f"{link}#q=cheetha")
    press(page, "cheetah")
    expect(page.locator("#status")).to_contain_text("Acinonyx")
