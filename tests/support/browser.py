"""Browsers on the page of a running graph: Chromium by Playwright, and Firefox by Selenium."""

import json
import re
import time

import numpy as np
from playwright.sync_api import Browser, Playwright

from contourflow.client import Client
from contourflow.transports.discovery import ENDPOINT_FILE
from tests.support.discs import SIZE
from tests.support.processes import PATIENCE_S, Running, until
from tests.support.requirements import require_program

# Without these, Chromium calls its maker's servers at every start.
QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


OUTLINES, PREVIEW = "#stage [data-layer=outlines] path", "#stage .preview"
ALERT = "#toast[role=alert]:not(:empty)"  # The latest, also when it has faded.
PHONE = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
TURNED_PHONE = PHONE | {"viewport": {"width": 667, "height": 320}}


VIEW = ["--view", "--view-port", 0, "--in-process", "--set", "prompt.model=builtin"]
YELLOW_AT = (400, 205)


def red_at(index):
    """Where the red disc is, in the clip of the tests of files."""
    return (80 + 7 * index, 100)


def launch_firefox(downloads):
    """Playwright drives only its own build of Firefox, and not Debian's."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = require_program("firefox-esr")
    options.add_argument("-headless")
    for name, value in {
        "browser.download.folderList": 2,  # The folder that is named next.
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "dom.ipc.processPrelaunch.enabled": False,
        "fission.autostart": False,
        "network.dns.disabled": True,  # Or it would call its maker's servers at every start.
    }.items():
        options.set_preference(name, value)
    # With the driver's path given, Selenium downloads nothing.
    service = webdriver.FirefoxService(executable_path=require_program("geckodriver"))
    return webdriver.Firefox(options, service)


def launch_chromium(playwright: Playwright, program: str, *flags: str) -> Browser:
    return playwright.chromium.launch(executable_path=program, args=[*QUIET_FLAGS, *flags])


def page_address(run: Running) -> str:
    until(lambda: "http://" in run.stdout or run.ended)
    if found := re.search(r"http://\S+", run.stdout):
        return found[0]
    raise RuntimeError(f"the page's address was not printed:\n{run.stderr}")


def client_of(run: Running) -> Client:
    """For a run on a file, which then outlives the file's end as if its page were open."""
    until((run.out / ENDPOINT_FILE).exists)  # The page's address may be printed sooner.
    client = Client(run.out, timeout=PATIENCE_S)
    client.keep_open()
    until(lambda: client.status()["file"], step_s=0.1)
    return client


def on_screen(page, point):
    page.wait_for_selector("#stage[data-frame]")
    shown = page.locator("#stage").bounding_box()
    assert abs(shown["width"] / SIZE[0] - 1) > 0.1, "the picture is meant to be scaled"
    return (
        shown["x"] + point[0] * shown["width"] / SIZE[0],
        shown["y"] + point[1] * shown["height"] / SIZE[1],
    )


def click(page, point):
    page.mouse.click(*on_screen(page, point))


def double_click(page, target, touch=False):
    """On a locator or a point, in Chromium. The page may change between the two clicks.

    The events carry their own times, so that they are a double click on any machine.
    """
    if not isinstance(target, tuple):
        target.hover()
        box = target.bounding_box()
        target = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    device, began = page.context.new_cdp_session(page), time.time()
    at = {"x": target[0], "y": target[1]}
    for step in range(4):
        is_up, event = step % 2, {"timestamp": began + 0.05 * step}
        if touch:
            event |= {"type": ("touchStart", "touchEnd")[is_up], "touchPoints": [at][is_up:]}
        else:
            event |= at | {"type": ("mousePressed", "mouseReleased")[is_up], "button": "left"}
            event |= {"clickCount": 1 + step // 2}
        device.send(f"Input.dispatch{'Touch' if touch else 'Mouse'}Event", event)
        page.wait_for_timeout(200 * is_up)


def relay(page, change):
    """Passes each answer that is not an image through `change`, with what was asked.

    It gives the result for the page, or None to withhold the answer.
    """

    def connect(route):
        server, asked = route.connect_to_server(), {}

        def to_server(message):
            request = json.loads(message)
            asked[request["id"]] = request["ask"]
            server.send(message)

        def to_page(message):
            reply = {} if isinstance(message, bytes) else json.loads(message)
            if reply.get("result") is None:
                route.send(message)
            elif (result := change(asked[reply["id"]], reply["result"])) is not None:
                route.send(json.dumps(reply | {"result": result}))

        route.on_message(to_server)
        server.on_message(to_page)

    page.route_web_socket(re.compile("socket"), connect)


def drag(page, start, end):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=3)
    page.mouse.up()


def swipe(page, start, end):
    """With a finger, in Chromium."""
    finger = page.context.new_cdp_session(page)
    path = np.linspace(on_screen(page, start), on_screen(page, end), 4)
    steps = [("touchStart", path[:1]), *(("touchMove", [at]) for at in path[1:]), ("touchEnd", [])]
    began = time.time()
    # Slowly, since the tap that follows a fling only stops it.
    for number, (kind, points) in enumerate(steps):
        touches = [{"x": x, "y": y} for x, y in points]
        event = {"type": kind, "touchPoints": touches, "timestamp": began + number - len(steps)}
        finger.send("Input.dispatchTouchEvent", event)


def corners(box):
    x, y, width, height = box
    return (x, y), (x + width, y + height)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, tool):
    """The last tool's shape is applied first, and until then the picture takes no clicks."""
    press(page, tool)
    page.get_by_role("button", name=tool, exact=True, pressed=True).wait_for()
