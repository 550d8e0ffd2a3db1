"""The main paths, as a person takes them in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import PATIENCE, capture, context, recalled, traces

from backstory.curate.observations import observations
from backstory.curate.threads import threads
from backstory.retain.operations import retain, retain_conversation

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("chromium"))}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE, env=env)


@pytest.fixture
def page(browser, url):
    """It fails the test if a script does, the policy is broken, or anything else is fetched."""
    faults = []
    with browser.new_context(base_url=url) as window:
        window.set_default_timeout(PATIENCE * 1000)
        window.on("request", lambda request: request.url.startswith(url) or faults.append(request))
        window.on("console", lambda message: faults.append(message.text))
        window.on("weberror", faults.append)
        window.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield window.new_page()
    assert faults == []


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def line(page, words):
    return page.locator(".line").filter(has_text=words)


def test_from_a_project_to_the_turn_that_a_line_came_from(page, example):
    page.goto("")
    page.locator(".projects").get_by_text("billing").click()
    page.locator(".chart a").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Timeline")
    follow(page, "billed twice")

    line(page, "won't survive a failover").get_by_role("link", name="t4").click()
    expect(page.locator(".peek")).to_contain_text("No, don't use a Redis lock")
    follow(page, "Open in the session")
    expect(page.locator(":target")).to_contain_text("No, don't use a Redis lock")
    expect(page.locator(":target")).to_be_in_viewport()
    expect(page.locator(".switcher summary")).to_contain_text("billing")


def test_search_as_you_type_by_keyboard_alone(page, example):
    page.goto("")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("failov")
    expect(page.locator("#hits mark").first).to_have_text("failover")

    page.get_by_label("Type").select_option("note")
    expect(page.locator("#hits")).to_contain_text("Nothing found")
    page.get_by_label("Type").select_option("gist")
    expect(page.locator("#hits .kind")).to_have_text(["Gist"])
    page.reload()
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("billed twice")

    page.wait_for_load_state()
    page.get_by_role("link", name="t9").press("Enter")
    expect(page.locator(".peek")).to_contain_text("unique index")
    page.keyboard.press("Escape")
    expect(page.locator(".peek")).to_have_count(0)


def test_ask_and_follow_a_citation(page, example):
    page.goto("ask")
    page.get_by_label("Your question").fill("why no Redis lock?")
    page.keyboard.press("Enter")
    page.locator(".answer li").filter(has_text="failover").get_by_role("link").first.click()
    expect(page.locator(".peek")).to_contain_text("failover")
    with page.expect_popup() as opened:
        page.locator(".peek").get_by_role("link", name="Open").click()
    expect(opened.value.get_by_role("heading", level=1)).to_contain_text("billed twice")


def test_close_a_thread_and_undo_it(page, bank, example):
    page.goto("threads?project=billing")
    press(line(page, "refund queue"), "Close")
    expect(page.get_by_role("status")).to_contain_text("The thread is closed.")
    [closed] = threads(bank, closed=True)
    assert "refund queue" in closed.text

    press(page, "Undo")
    expect(line(page, "refund queue")).to_be_visible()
    assert threads(bank, closed=True) == []


def test_an_accepted_rule_leads_the_brief(page, rule):
    page.goto("rules")
    press(page, "Accept")
    expect(page.get_by_text("holds in billing")).to_be_visible()
    follow(page, "Brief")
    expect(page.locator(".brief")).to_contain_text("Never amend commits.")
    shown, given = page.locator(".brief").text_content(), context("--project", "billing")
    assert shown.splitlines()[1:] == given.splitlines()[1:]  # the first line holds the time


def test_supersede_a_line_by_a_new_note(page, example):
    page.goto(f"show/{example}")
    line(page, "I added a unique index").get_by_label("Change this line").click()
    follow(page, "Supersede this line")
    page.get_by_label("The new note").fill("Charges carry an idempotency key.")
    page.get_by_label("Why does it no longer hold?").fill("The index locked the table")
    press(page, "Supersede")
    expect(line(page, "I added a unique index")).to_contain_text("Superseded by")
    assert "Charges carry an idempotency key." in recalled("unique index on charges.event_id")


def test_supersede_a_note_by_one_that_is_found_and_restore_it(page):
    old, _ = capture("We deploy with Fabric."), capture("Ansible ships the releases.")
    page.goto(f"supersede/{old}")
    page.get_by_text("Or a memory").click()
    page.get_by_label("Find the replacement").fill("Ansible")
    page.keyboard.press("Enter")
    page.get_by_label("Ansible ships the releases.").check()
    page.get_by_label("Why does it no longer hold?").fill("Fabric is unmaintained")
    press(page, "Supersede")
    expect(page.get_by_text("Agents are no longer given it")).to_be_visible()
    assert recalled("Fabric") == ["Ansible ships the releases."]

    press(page, "Restore")
    expect(page.get_by_role("status")).to_contain_text("It holds again.")
    assert recalled("Fabric") == ["We deploy with Fabric."]


def test_forgetting_shows_what_goes_and_waits_for_a_yes(page, example):
    page.goto(f"show/{example}")
    page.get_by_role("link", name="Forget…").click()
    expect(page.get_by_role("main")).to_contain_text("13 turns")
    assert traces("failover")

    press(page, "Forget it for good")
    expect(page.get_by_role("status")).to_contain_text("Forgotten.")
    assert traces("failover") == []


def test_a_mental_model_and_a_reflection_are_made_and_read(page, bank, example):
    retain(bank, "We use no Redis lock, as it would not survive a failover.", project="billing")
    page.goto("mental-models?project=billing")
    page.get_by_label("Name").fill("locks")
    page.get_by_label("Question").fill("Why no Redis lock?")
    press(page, "Create")
    expect(page.get_by_role("article")).to_contain_text("failover")
    press(page, "Refresh")
    expect(page.get_by_role("status")).to_contain_text("refreshed")

    follow(page, "Reflections")
    press(page, "Reflect and save")
    follow(page, "Friction points")
    expect(page.locator(".dated")).to_contain_text("make test-billing")


def test_hostile_memories_run_nothing_load_nothing_and_fit_a_phone(page, hostile):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in [path for path in hostile if not path.startswith("peek")]:
        page.goto(path)
        expect(page.get_by_role("main")).to_contain_text("<script>")
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, path


def test_it_works_without_script_and_follows_the_colour_scheme(browser, url, example):
    with browser.new_context(base_url=url, java_script_enabled=False) as window:
        page = window.new_page()
        page.goto("search")
        page.get_by_role("searchbox").fill("failover")
        page.get_by_label("Type").select_option("gist")
        press(page, "Search")
        expect(page.locator("#hits mark").first).to_have_text("failover")
        follow(page, "t4")
        expect(page.locator(":target")).to_contain_text("failover")
        expect(page.locator("body")).to_have_css("background-color", "rgb(251, 250, 247)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(23, 25, 28)")


@pytest.mark.parametrize(
    ("place", "label"),
    [("search", "Search the memories"), ("ask", "Your question"), ("mental-models", "Question")],
)
def test_choosing_a_project_keeps_what_was_typed(page, example, place, label):
    page.goto(place)
    for name, words in (("billing", "why no lock"), ("All projects", "why an index")):
        page.get_by_label(label).fill(words)
        page.locator(".switcher summary").click()
        page.locator(".switcher").get_by_role("link", name=name).click()
        expect(page.locator(".switcher summary")).to_contain_text(name)
        expect(page.get_by_label(label)).to_have_value(words)


def test_the_supersede_form_keeps_what_was_typed_and_picked(page):
    old, _ = capture("We deploy with Fabric."), capture("Ansible ships the releases.")
    page.goto(f"supersede/{old}")
    page.get_by_label("The new note").fill("We use")
    page.get_by_label("Why does it no longer hold?").fill("Fabric is unmaintained")
    page.get_by_text("Or a memory").click()
    page.get_by_label("Find the replacement").fill("Ansible")
    press(page, "Find")
    page.get_by_label("Ansible ships the releases.").check()
    page.get_by_label("Find the replacement").fill("Puppet")
    with page.expect_navigation():
        press(page, "Find")
    expect(page.get_by_label("Ansible ships the releases.")).to_be_checked()
    expect(page.get_by_label("The new note")).to_have_value("We use")

    page.get_by_label("The new note").fill("We use Salt.")
    press(page, "Supersede")
    expect(page.get_by_role("status")).to_contain_text("Superseded.")
    assert recalled("Fabric") == ["We use Salt."]


def test_back_returns_to_the_hit_that_was_opened(page, bank):
    for n in range(20):
        retain(bank, f"The zebra in stall {n} eats hay.")
    page.goto("search")
    page.get_by_role("searchbox").fill("zebra")
    expect(hits := page.locator(".hits .title")).to_have_count(20)
    hits.nth(17).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("stall")
    page.go_back()
    expect(hits.nth(17)).to_be_focused()
    expect(hits.nth(17)).to_be_in_viewport()


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_hit_in_a_long_turn_opens_at_its_words(page, bank, role):
    filler = "\n\n".join(f"Paragraph {n} is about the weather." for n in range(150))
    long = f"A zebra.\n\n{filler}\n\nThe zebra escaped on Tuesday.\n\n{filler}"
    said = [{"role": "user", "content": "Tell me all."}, {"role": role, "content": long}]
    retain_conversation(bank, said, session_id="long")
    page.goto("search?q=zebra+escaped&type=turn")
    page.locator(".hits .title").first.click()
    expect(page.locator(".turn mark").filter(has_text="escaped")).to_be_in_viewport()


def test_nothing_that_takes_a_tap_is_invisible(page, example):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (f"show/{example}", f"show/{example}:t1"):
        page.goto(path)
        unseen = """controls => controls.filter(
            each => each.checkVisibility() && !each.checkVisibility({checkOpacity: true}))"""
        assert page.locator("a, button, summary").evaluate_all(unseen) == []
    page.locator("#t4").get_by_label("Change this turn").click()
    follow(page, "Forget this turn")
    expect(page.locator("blockquote").first).to_contain_text("Redis lock")


def test_every_change_to_an_observation_can_be_undone(page, bank, rule):
    def change(button):
        with page.expect_navigation():
            press(page, button)
        return observations(bank) + observations(bank, declined=True)

    page.goto("rules")
    learned = observations(bank)
    assert (change("Accept") != learned, change("Undo")) == (True, learned)
    assert (change("Decline")[0].declined, change("Undo")) == (True, learned)
    everywhere = change("Accept for every project")
    assert (change("Decline")[0].declined, change("Undo")) == (True, everywhere)
    assert change("Undo accepting") == learned

    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("In your own words").fill("Add a commit, and amend none.")
    change("Save")
    assert "Add a commit, and amend none." in context("--project", "billing")
    assert change("Undo") == learned
