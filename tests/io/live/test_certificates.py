import subprocess

import pytest

from contourflow.errors import InputError
from contourflow.io.sources import open_source
from tests.deployment.test_doctor import doctor
from tests.support.cameras import BOX, LOOP_FRAMES, SIZE, MjpegFeed, RtspFeed, self_signed
from tests.support.launch import CONTOURFLOW, count_records
from tests.support.media import ffmpeg

KINDS = ["rtsps", "rtmps", "cam", "clip.mkv", "hls/list.m3u8"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls") / "camera.pem")


@pytest.fixture(scope="module")
def server(clip, certificate):
    folder = certificate.parent
    (folder / "hls").mkdir()
    ffmpeg("-i", clip, "-c", "copy", folder / "clip.mkv")
    ffmpeg("-i", clip, "-c", "copy", "-hls_time", 1, folder / "hls/list.m3u8")
    with MjpegFeed("hunter2", certificate=certificate) as feed:
        for path in [folder / "clip.mkv", *folder.glob("hls/*")]:
            feed.files[f"/{path.relative_to(folder)}"] = path.read_bytes()
        feed.moved["/moved.m3u8"] = "/hls/list.m3u8"
        yield feed


def address_at(feed, path):
    return feed.address.replace("cam", path).replace("://", "://user:hunter2@")


@pytest.fixture(scope="module")
def addresses(server, clip, certificate):
    with RtspFeed(certificate.parent, clip, certificate=certificate) as feed:
        yield {kind: address_at(server, kind) for kind in KINDS} | feed.tls_addresses


def first_size(address, **options):
    with open_source(address, **options) as source:
        return next(source.frames()).size


@pytest.mark.parametrize("kind", KINDS)
def test_a_certificate_needs_a_known_authority_and_the_host_name(
    addresses, server, certificate, kind
):
    address, heard = addresses[kind], len(server.requests)

    with pytest.raises(InputError, match=r"self-signed.*--ca-file.*--insecure") as refusal:
        open_source(address)
    with pytest.raises(InputError, match="another host name"):
        open_source(address.replace("127.0.0.1", "localhost"), ca_file=certificate)

    assert "hunter2" not in str(refusal.value) and "\n" not in str(refusal.value)
    assert len(server.requests) == heard
    assert first_size(address, ca_file=certificate) == SIZE
    assert first_size(address, insecure=True) == SIZE


def test_the_authorities_of_the_system_are_trusted(addresses, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    assert first_size(addresses["cam"]) == SIZE


@pytest.mark.parametrize("path", ["hls/list.m3u8", "moved.m3u8"])
def test_a_finished_playlist_gives_every_frame(server, certificate, path):
    with open_source(address_at(server, path), ca_file=certificate) as source:
        assert not source.live
        assert [frame.index for frame in source.frames()] == list(range(LOOP_FRAMES))


def test_the_server_of_a_segment_or_a_redirection_is_checked_too(
    server, certificate, tmp_path, capfd
):
    with MjpegFeed(certificate=self_signed(tmp_path / "other.pem")) as other:
        segment = other.address.replace("cam", "hls/list").encode()
        server.files["/far.m3u8"] = server.files["/hls/list.m3u8"].replace(
            b"\nlist", b"\n" + segment
        )
        server.moved["/far"] = other.address

        for path in ("far.m3u8", "far"):
            with pytest.raises(InputError, match="self-signed"):
                open_source(address_at(server, path), ca_file=certificate)

    assert other.requests == []
    assert "Traceback" not in capfd.readouterr().err


def test_a_plain_playlists_segments_are_checked_too(server, certificate):
    with MjpegFeed() as plain, MjpegFeed(certificate=certificate) as secure:
        secure.files |= server.files
        segment = secure.address.replace("cam", "hls/list").encode()
        listed = server.files["/hls/list.m3u8"].replace(b"\nlist", b"\n" + segment)
        plain.files["/far.m3u8"] = listed
        plain.moved["/moved.m3u8"] = secure.address.replace("cam", "hls/list.m3u8")

        for path in ("far.m3u8", "moved.m3u8"):
            address, heard = plain.address.replace("cam", path), len(secure.requests)
            with pytest.raises(InputError, match="self-signed"):
                open_source(address)
            assert len(secure.requests) == heard
            assert first_size(address, ca_file=certificate) == SIZE


def test_encrypted_segments_are_read_but_never_over_unchecked_tls(clip, certificate, tmp_path):
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "info").write_text(f"key\n{tmp_path / 'key'}\n")
    encrypting = ["-hls_key_info_file", tmp_path / "info", "-hls_time", 1]
    ffmpeg("-i", clip, "-c", "copy", *encrypting, tmp_path / "list.m3u8")
    with MjpegFeed() as plain, MjpegFeed(certificate=certificate) as secure:
        plain.files |= {f"/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
        segment = secure.address.replace("cam", "list").encode()
        plain.files["/far.m3u8"] = plain.files["/list.m3u8"].replace(b"\nlist", b"\n" + segment)

        assert first_size(plain.address.replace("cam", "list.m3u8")) == SIZE
        with pytest.raises(InputError):
            open_source(plain.address.replace("cam", "far.m3u8"))

    assert secure.requests == []


def test_a_bad_ca_file_is_named(addresses, certificate):
    for path, cause in [("none.pem", "cannot read the CA file"), ("camera.key", "no certificate")]:
        with pytest.raises(InputError, match=f"{path}: .*{cause}"):
            open_source(addresses["cam"], ca_file=certificate.with_name(path))
    with pytest.raises(InputError, match="not both"):
        open_source(addresses["cam"], ca_file=certificate, insecure=True)


def test_doctor_takes_the_remedy_as_an_option_or_from_a_launch_file(addresses, certificate):
    address, launch = addresses["clip.mkv"], certificate.with_name("launch.toml")
    launch.write_text(f"""
        version = 1
        out = "results"
        streams.door = {{ source = "{address}", auto = true, ca_file = "camera.pem" }}
    """)

    status, report = doctor(address)

    assert status == 1 and "--ca-file" in report
    for words in [(address, "--ca-file", certificate), (address, "--insecure"), (launch,)]:
        status, report = doctor(*words)
        assert status == 0, report


def test_track_names_the_remedy_and_takes_it(addresses, certificate, tmp_path):
    track = [*CONTOURFLOW, "track", addresses["rtsps"], "--box", ",".join(map(str, BOX))]
    track += ["--frames", "2", "--in-process", "--out", tmp_path]

    refused = subprocess.run(track, capture_output=True, text=True)
    subprocess.run([*track, "--ca-file", certificate], check=True)

    assert refused.returncode == 2
    (line,) = refused.stderr.splitlines()
    assert "--ca-file" in line
    assert count_records(tmp_path) == 2
