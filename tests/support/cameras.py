"""Real feeds on loopback: mediamtx fed by ffmpeg, and an MJPEG server."""

import base64
import hashlib
import json
import os
import random
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import cv2
import numpy as np

from tests.support.processes import until
from tests.support.requirements import require_program

FPS = 24
SIZE = (320, 240)
LOOP_FRAMES = 96
# Holds the object of `picture` on every frame, since a feed can be joined anywhere.
BOX = (116, 76, 88, 88)


def picture(number):
    """A red disc that circles slowly on a textured ground. The top left corner says `number`."""
    noise = np.random.default_rng(0).integers(60, 140, (30, 40, 3), dtype=np.uint8)
    image = cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC)
    cv2.circle(image, centre(number), 34, (30, 30, 230), -1)
    image[:16, :16] = 2 * (number % LOOP_FRAMES) + 30
    return image


def centre(number):
    angle = 2 * np.pi * number / LOOP_FRAMES
    return round(160 + 6 * np.cos(angle)), round(120 + 6 * np.sin(angle))


def number_of(image):
    return round((image[4:12, 4:12].mean() - 30) / 2)


def write_clip(path, frames=LOOP_FRAMES):
    command = f"-v error -y -f rawvideo -pix_fmt bgr24 -s 320x240 -r {FPS} -i - -c:v libx264"
    command += " -preset veryfast -tune zerolatency -crf 10 -g 24 -pix_fmt yuv420p"
    pixels = b"".join(picture(number).tobytes() for number in range(frames))
    subprocess.run([require_program("ffmpeg"), *command.split(), path], input=pixels, check=True)
    return path


def _own_ports():
    """Below those that the system hands out, and apart from those of the other test workers."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    return cycle(random.SystemRandom().sample(ports, len(ports)))


_PORTS = _own_ports()


def free_port():
    """It stays free until the test's server takes it, however late that is."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def self_signed(path):
    """A certificate for 127.0.0.1 alone, with its key beside it."""
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command += f" -subj /CN={path.stem} -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(
        [require_program("openssl"), *command.split(), *files], check=True, capture_output=True
    )
    return path


class RtspFeed:
    """`password` is asked of readers, who are called `user`.

    With a `certificate`, the feed is also at the `rtsps` and `rtmps` of `tls_addresses`.
    """

    def __init__(self, folder, clip, password=None, certificate=None):
        self.port, self._clip, self._processes = free_port(), clip, []
        self.address = f"rtsp://127.0.0.1:{self.port}/cam"
        reader = {"user": "any", "permissions": [{"action": "read"}]}
        if password:
            digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
            reader |= {"user": "user", "pass": f"sha256:{digest}"}
        off = ["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"]
        settings = dict.fromkeys(off, False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "any", "permissions": [{"action": "publish"}]}, reader],
            "paths": {"cam": {}},
        }
        if certificate:
            hosts = {scheme: f"127.0.0.1:{free_port()}" for scheme in ("rtsps", "rtmps")}
            self.tls_addresses = {scheme: f"{scheme}://{at}/cam" for scheme, at in hosts.items()}
            settings |= {"rtmp": True, "rtmpEncryption": "strict", "rtspEncryption": "optional"}
            for kind in ("rtsp", "rtmp"):
                settings[f"{kind}sAddress"] = hosts[f"{kind}s"]
                settings[f"{kind}ServerCert"] = str(certificate)
                settings[f"{kind}ServerKey"] = str(certificate.with_suffix(".key"))
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings))

    def start(self):
        server = [require_program("mediamtx"), self._settings]
        self._processes.append(subprocess.Popen(server, cwd=self._settings.parent))
        until(lambda: listening(self.port), 60)
        publisher = [require_program("ffmpeg"), "-nostdin", "-v", "fatal", "-re"]
        publisher += ["-stream_loop", "-1", "-i", self._clip, "-c", "copy"]
        publisher += ["-f", "rtsp", "-rtsp_transport", "tcp", self.address]
        self._processes.append(subprocess.Popen(publisher))

    def kill(self):
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def freeze(self):
        self._processes[0].send_signal(signal.SIGSTOP)

    def thaw(self):
        self._processes[0].send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class MjpegFeed:
    """Each connection starts at picture 0. `/still.jpg` is a snapshot, `/page` is no video."""

    def __init__(self, password=None, fps=FPS, lengths=True, certificate=None):
        self.port, self.password, self.fps, self.lengths = free_port(), password, fps, lengths
        self.address = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}/cam"
        self.certificate, self.moved = certificate, {}
        self.files = {"/still.jpg": self.jpeg(0), "/page": b"<html>Log in</html>"}
        self.requests = []
        self.flowing = threading.Event()

    @staticmethod
    def jpeg(number):
        return cv2.imencode(".jpg", picture(number))[1].tobytes()

    def start(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), _MjpegHandler)
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.server.feed, self.server.alive = self, True
        self.flowing.set()
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def kill(self):
        self.server.alive = False
        self.flowing.set()
        self.server.shutdown()
        self.server.server_close()

    def freeze(self):
        self.flowing.clear()

    def thaw(self):
        self.flowing.set()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server.feed
        feed.requests.append(self.path)
        expected = "Basic " + base64.b64encode(f"user:{feed.password}".encode()).decode()
        try:
            if feed.password and self.headers["Authorization"] != expected:
                self._answer(401, {"WWW-Authenticate": 'Basic realm="cam"', "Content-Length": 0})
            elif self.path in feed.moved:
                self._answer(302, {"Location": feed.moved[self.path], "Content-Length": 0})
            elif self.path in feed.files:
                length = {"Content-Length": len(feed.files[self.path])}
                self._answer(200, length if feed.lengths else {})
                self.wfile.write(feed.files[self.path])
            elif self.path.startswith("/cam"):
                self._stream(feed)
            else:
                self.send_error(404)
        except (ConnectionError, ssl.SSLError):
            pass

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, feed):
        self._answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        number = 0
        while feed.flowing.wait() and self.server.alive:
            jpeg = feed.jpeg(number)
            length = f"Content-Length: {len(jpeg)}\r\n" if feed.lengths else ""
            self.wfile.write(f"--frame\r\nContent-Type: image/jpeg\r\n{length}\r\n".encode())
            self.wfile.write(jpeg + b"\r\n")
            number += 1
            time.sleep(1 / feed.fps)

    def log_message(self, *_):
        pass
