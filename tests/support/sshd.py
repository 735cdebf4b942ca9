"""A real OpenSSH server on loopback, which logs in the user who runs the tests."""

import getpass
import os
import subprocess

import asyncssh
import pytest

from tests.support.cast import apply
from tests.support.helpers import eventually, free_port, listening, program


class Sshd:
    def __init__(self, folder):
        host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.port, self.username = free_port(), getpass.getuser()
        self.host_key = host_key.export_public_key().decode().strip()
        self.fingerprint = host_key.get_fingerprint()
        self.private_key = user_key.export_private_key().decode()
        host_key.write_private_key(folder / "host")
        (folder / "host").chmod(0o600)
        user_key.write_public_key(folder / "authorized")
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/authorized\nUsePAM no\nStrictModes no\nMaxStartups 100\n"
            f"PasswordAuthentication no\nLogLevel ERROR\nSetEnv HOME={folder}\n"
        )
        sshd = program("sshd")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.process = subprocess.Popen(
            [sshd, "-D", "-e", "-f", folder / "config"], stderr=subprocess.DEVNULL
        )
        eventually(lambda: listening(self.port))

    def resource(self, name="web1", **config):
        """Its manifest entry."""
        place = {
            "host": "127.0.0.1",
            "port": self.port,
            "username": self.username,
            "host_key": self.host_key,
        }
        credentials = [{"name": "key", "secret": {"private_key": self.private_key}}]
        return {
            "name": name,
            "type": "ssh",
            "config": {**place, **config},
            "credentials": credentials,
        }

    def close(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    yield server
    server.close()


@pytest.fixture
def web1(sshd):
    """The sshd as the resource `web1`."""
    apply({"resources": [sshd.resource()]})
    return sshd
