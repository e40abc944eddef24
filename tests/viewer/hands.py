"""A user's hands on the page. Places are given in the frame's pixels."""

from tests.integrations.discs import SIZE


def on_screen(page, point):
    page.wait_for_selector("#stage[data-frame]")
    shown = page.locator("#picture").bounding_box()
    assert abs(shown["width"] / SIZE[0] - 1) > 0.1, "the picture is meant to be scaled"
    return (
        shown["x"] + point[0] * shown["width"] / SIZE[0],
        shown["y"] + point[1] * shown["height"] / SIZE[1],
    )


def click(page, point):
    page.mouse.click(*on_screen(page, point))


def drag(page, start, end):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=3)
    page.mouse.up()


def corners(box):
    x, y, width, height = box
    return (x, y), (x + width, y + height)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
