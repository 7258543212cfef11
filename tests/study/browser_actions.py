"""Drive the study's page. PGM_GAZE_SCREENSHOTS names a directory for a capture of each screen."""

import os
from pathlib import Path


def wait_until(page, condition):
    """Poll every few milliseconds, because Playwright's own waits can miss a short screen."""
    script = f"""async () => {{
        const deadline = Date.now() + 30000, screen = () => document.body.dataset.screen;
        while (!({condition})) {{
            if (Date.now() > deadline) throw Error("timeout at: " + document.body.innerText);
            await new Promise((resolve) => setTimeout(resolve, 5));
        }}
        return screen();
    }}"""
    return page.evaluate(script)


def wait_for_screen(page, *names):
    name = wait_until(page, f"{list(names)}.includes(screen())")
    if name != "image":
        save_screenshot(page, name)
    return name


def save_screenshot(page, name):
    directory = os.environ.get("PGM_GAZE_SCREENSHOTS")
    if directory and not (path := Path(directory, f"{name}.png")).exists():
        page.screenshot(path=path, scale="css")


def press_button(page, screen_name, label):
    """Use the keyboard, so that the pointer does not move."""
    wait_for_screen(page, screen_name)
    page.get_by_role("button", name=label, exact=True).press("Enter")


def run_on_screen(page, screen_name, script):
    """Run `script` in the page as soon as a screen appears, however busy the machine is."""
    page.evaluate(
        f"""() => new MutationObserver((_, observer) => {{
            if (document.body.dataset.screen != "{screen_name}") return;
            observer.disconnect();
            {script};
        }}).observe(document.body, {{ attributeFilter: ["data-screen"] }})"""
    )
