"""Mosquitto on loopback, and a subscriber that hears everything."""

import getpass
import json
import socket
import subprocess

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.cameras import free_port
from tests.support.processes import until
from tests.support.requirements import require_program

USER, PASSWORD = "robot", "s3cret/+#@:%41"


def make_certificate(folder, name):
    """Signed by itself, for 127.0.0.1."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    words += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *words.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def follow_mosquittos_recipe(folder):
    """An authority, and a certificate and key for localhost, as in mosquitto-tls(7)."""
    for words in (
        "req -new -x509 -days 2 -extensions v3_ca -keyout ca.key -out ca.crt -nodes -subj /CN=ca",
        "genrsa -out server.key 2048",
        "req -out server.csr -key server.key -new -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
    ):
        command = [require_program("openssl"), *words.split()]
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return folder / "ca.crt", folder / "server.crt", folder / "server.key"


class Mosquitto:
    """Wants a password on every port. It keeps nothing across a restart."""

    def __init__(self, folder):
        self.port, self.tls_port, self.mutual_port = free_port(), free_port(), free_port()
        self.certificate, key = make_certificate(folder, "broker")
        self.client_certificate, self.client_key = make_certificate(folder, "client")
        passwords, self._config = folder / "passwords", folder / "mosquitto.conf"
        add_user = [require_program("mosquitto_passwd"), "-c", "-b", passwords, USER, PASSWORD]
        subprocess.run(add_user, check=True)
        tls = f"certfile {self.certificate}\nkeyfile {key}"
        self._config.write_text(
            f"user {getpass.getuser()}\nlog_dest none\npassword_file {passwords}\n"
            f"listener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\n{tls}\n"
            f"listener {self.mutual_port} 127.0.0.1\n{tls}\n"
            f"cafile {self.client_certificate}\nrequire_certificate true\n"
        )
        self.url = f"mqtt://{USER}@127.0.0.1:{self.port}"
        self._listeners = []
        self.start()

    def restart_with(self, setting):
        self.kill()
        self._config.write_text(f"{setting}\n{self._config.read_text()}")
        self.start()

    def start(self):
        self.process = subprocess.Popen([require_program("mosquitto"), "-c", self._config])
        until(self._accepts, 30)

    def kill(self):
        self.process.kill()
        self.process.wait()
        while self._listeners:
            self._listeners.pop().close()

    def listen(self):
        self._listeners.append(Listener(self.port))
        return self._listeners[-1]

    def _accepts(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.mutual_port)) == 0


class Listener:
    def __init__(self, port):
        self.messages, subscribed = [], []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(USER, PASSWORD)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        until(lambda: subscribed, 30)

    def heard(self, topic):
        return [message.payload for message in self.messages if message.topic == topic]

    def latest(self):
        """By topic, as a broker would retain them: an empty message deletes its topic."""
        newest = {message.topic: message.payload for message in self.messages}
        return {topic: payload for topic, payload in newest.items() if payload}

    def state(self, topic):
        return json.loads(self.latest().get(topic, "null"))

    def close(self):
        self.client.disconnect()
