"""Reports in Chromium."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from tests.logic_reward.explain.report.models import make_blocks_model, make_ward_model

MARKUP = (
    "\"'></option></title></style></script><!--><img src=x onerror=document.title=1>"
    "<script>document.title=1</script><u>{{7*7}}&amp;"
)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a model's report. No page may log an error or ask for anything but itself."""
    path, requests, errors, pages = tmp_path / "report.html", [], [], []

    def open_report(model, data=None, *, scripts=True, **options):
        model.report(path, data, **options)
        pages.append(page := browser.new_page(java_script_enabled=scripts))
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        return page

    open_report.errors = errors
    yield open_report
    for page in pages:
        page.close()
    assert (requests, errors) == ([path.as_uri()], [])


def get_visible_texts(page, selector):
    return [text.strip() for text in page.locator(f"{selector}:visible").all_inner_texts()]


def get_column_values(page):
    return dict(
        zip(
            get_visible_texts(page, ".values th"),
            get_visible_texts(page, ".values td"),
            strict=True,
        )
    )


def test_trace_navigates_by_mouse(visit):
    page = visit(*make_ward_model(), episodes=2)
    assert get_visible_texts(page, "header > :first-child")[0].startswith(
        "This page holds row-level data"
    )
    assert get_visible_texts(page, ".step h4") == ["hour 0: none"]
    assert get_visible_texts(page, ".options b") == ["75%", "25%"]
    assert get_visible_texts(page, ".options .rule") == []
    assert get_column_values(page)["previous given"] == "(first decision)"

    page.get_by_role("button", name="Next").click()
    assert get_visible_texts(page, ".step h4") == ["hour 4: treat"]
    assert get_visible_texts(page, ".options b") == ["90%", "10%"]
    assert get_visible_texts(page, ".options .name") == ["fever", "temperature rising"]
    assert get_visible_texts(page, ".options .amount") == ["+2.197", "+1.099"]
    assert get_column_values(page) == {
        "previous given": "none",
        "temperature": "38.0001",
        "temperature, change since last measured": "+0.747",
        "unit": "icu",
    }

    page.get_by_role("button", name="3", exact=True).click()
    assert get_column_values(page)["temperature"] == "not measured"
    assert get_visible_texts(page, ".options .name") == ["previous given is treat", "unit is icu"]
    assert get_visible_texts(page, ".options b") == ["50%", "50%"]
    # Rule 3 fired too, but for the action that was not taken.
    assert get_visible_texts(page, ".episode .tree .number") == ["1", "2"]

    page.get_by_label("Episode").select_option("stay patient-042")
    assert get_visible_texts(page, ".episode h3") == ["stay patient-042"]
    assert get_column_values(page)["unit"] == "not measured"
    assert get_visible_texts(page, ".episode .tree .number") == ["1"]
    page.locator(".options .number:visible").click()
    assert get_visible_texts(page, ":target .name")[0] == "fever"


def test_trace_navigates_by_keyboard(visit):
    page = visit(*make_ward_model(), episodes=2)
    page.get_by_label("Episode").focus()
    page.keyboard.press("Tab")
    for key, hour in [("ArrowRight", 4), ("End", 8), ("ArrowRight", 8), ("Home", 0)]:
        page.keyboard.press(key)
        assert get_visible_texts(page, ".step h4")[0].startswith(f"hour {hour}")
        assert (
            get_visible_texts(page, ":focus")
            == get_visible_texts(page, "[aria-current=step]")
            == [str(hour // 4 + 1)]
        )
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert get_visible_texts(page, ".step h4") == ["hour 4: treat"]


def test_page_escapes_markup_and_fits_phone_width(visit):
    model, log = make_ward_model(MARKUP)
    page = visit(replace(model, reward_rules=model.rules), log, episodes=2, title=MARKUP)
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_role("button", name="Next").click()
    assert get_visible_texts(page, ".step h4") == [f"hour{MARKUP} 4: treat{MARKUP}"]
    assert get_column_values(page)[f"unit{MARKUP}"] == f"icu{MARKUP}"
    assert get_visible_texts(page, ".options .name")[0] == f"fever{MARKUP}"
    assert get_visible_texts(page, ".legend bdi") == [f"none{MARKUP}", f"treat{MARKUP}"]
    assert get_visible_texts(page, "#glossary dd") == [f"temperature{MARKUP} > 38"]
    assert get_visible_texts(page, "#notes li") == [model.layout.describe_left_out()]
    page.get_by_label("Episode").select_option(f"stay{MARKUP} patient-042{MARKUP}")
    assert get_visible_texts(page, ".episode h3") == [f"stay{MARKUP} patient-042{MARKUP}"]
    assert page.title() == f"[Row-level data] {MARKUP}"
    assert page.locator("img, u, script").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_page_blocks_foreign_scripts(visit):
    page = visit(make_ward_model()[0])
    with page.expect_console_message():
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'),"
            "{textContent: 'document.title = 1'}))"
        )
    assert "Content Security Policy" in visit.errors.pop()
    assert page.title() == "Rules behind the decisions: given"


@pytest.mark.parametrize(("scripts", "media"), [(True, "print"), (False, "screen")])
def test_trace_shows_all_steps_in_print_and_without_scripts(visit, scripts, media):
    page = visit(*make_ward_model(), episodes=2, scripts=scripts)
    page.emulate_media(media=media)
    assert (
        len(get_visible_texts(page, ".step")),
        get_visible_texts(page, "button"),
        get_visible_texts(page, "select"),
    ) == (5, [], [])


def test_trace_draws_state_at_every_step(visit):
    page = visit(make_blocks_model(), episodes=1)
    picture = page.locator(".picture:visible")
    assert sorted(picture.locator("text").all_text_contents())[:16] == sorted("12345678" * 2)
    before = picture.inner_html()
    page.get_by_role("button", name="Next").click()
    assert picture.inner_html() != before
