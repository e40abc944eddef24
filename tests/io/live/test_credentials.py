import subprocess
import sys
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contourflow.errors import InputError
from contourflow.io.live.credentials import redact, reveal

TYPED = [
    "hunter2",
    "p@ss",
    "a:b:c",
    "s/l?a#sh",
    "two words",
    "50%off",
    "pä$$+wörd",
    "a'b\"c\\",
    "7",
]


def password_in(url):
    return unquote(urlsplit(url).password)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://cam/v?token=abc&channel=1", "http://cam/v?token=***&channel=1"),
        ("http://cam/v?t=Zm9v==&x=", "http://cam/v?t=***&x="),
        ("http://cam/v?t=a:b: no answer", "http://cam/v?t=***: no answer"),
        ("rtsps://cam/v?Zm9vYmFy", "rtsps://cam/v?***"),
        ("rtsp://cam/user=a&password=xyz&channel=1", "rtsp://cam/user=a&password=***&channel=1"),
        ("mqtt://me@x.org:pw@broker:1883 failed", "mqtt://me@x.org:***@broker:1883 failed"),
        ("rtsp://a:b@c/d and rtsp://e:f@g/h", "rtsp://a:***@c/d and rtsp://e:***@g/h"),
        ("rtsp://:pw@[::1]:554/cam", "rtsp://:***@[::1]:554/cam"),
    ],
)
def test_secrets_are_hidden_and_the_rest_stays(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize("text", ["rtsp://cam:554/1", "rtsp://u:${PW}@cam/a", "why? a=bcd", "0"])
def test_text_without_secrets_is_untouched(text):
    assert redact(text) == text


@pytest.mark.parametrize("password", TYPED)
def test_a_password_typed_unescaped_is_hidden_and_still_works(password, monkeypatch):
    address = f"rtsp://user:{password}@cam:554/live?token=a%2Bb"
    assert (
        redact(f"Failed: {address} (401)") == "Failed: rtsp://user:***@cam:554/live?token=*** (401)"
    )

    public = "rtsp://user:${S_1}@cam:554/live?token=${S_2}"
    monkeypatch.setenv("S_1", password)
    monkeypatch.setenv("S_2", "a%2Bb")
    assert reveal(public) == reveal(address)
    assert password_in(reveal(public)) == password
    assert reveal(public).endswith("@cam:554/live?token=a%2Bb")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("".join(map(chr, range(32, 127))) + "\t\näß日😀", min_size=1))
def test_any_escaped_password_survives(password):
    address = f"http://user:{quote(password, safe='')}@cam/v"
    assert redact(address) == "http://user:***@cam/v"
    assert password_in(reveal(address)) == password


@pytest.mark.parametrize(
    "address", ["http://u:hunter2@cam/v?to=a@b.org", "rtsp://u:12/hunter2@cam"]
)
def test_an_address_with_two_readings_is_refused(address):
    with pytest.raises(InputError, match="%40") as refusal:
        reveal(address)
    assert "hunter2" not in str(refusal.value)


def test_a_password_comes_from_the_environment_or_a_file(tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes("\ufeff100%41 @/\r\n".encode())
    monkeypatch.setenv("CONTOURFLOW_PASSWORD_FILE", str(tmp_path / "password"))
    monkeypatch.setenv("GATE", "${GATE}")

    assert password_in(reveal("rtsp://user@cam/live")) == "100%41 @/"
    assert password_in(reveal("rtsp://user:${GATE}@cam/live")) == "${GATE}"
    assert password_in(reveal("rtsp://me@x.org:own@cam/live")) == "own"
    assert reveal("rtsp://cam/live@1") == "rtsp://cam/live@1"


def test_a_missing_variable_or_file_is_named(monkeypatch):
    with pytest.raises(InputError, match="neither YARD nor YARD_FILE"):
        reveal("rtsp://user:${YARD}@cam")
    monkeypatch.setenv("YARD_FILE", "/no/such/file")
    with pytest.raises(InputError, match="YARD_FILE: cannot read /no/such/file"):
        reveal("rtsp://user:${YARD}@cam")


def test_credentials_and_the_sender_load_no_heavy_library():
    program = (
        "import sys, contourflow.io.live.credentials, contourflow.io.live.sender;"
        "print({'av', 'cv2', 'numba', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
