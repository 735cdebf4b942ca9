import subprocess

import pytest

from tests.support.cast import apply
from tests.support.helpers import program

FILES = {
    "README.md": "# App\n",
    "docs/guide.md": "Retries are in the client.\r\nSee there.\r\n",
    "src/client.py": "import time\n\ndef retry():\n    pass\n",
    "secrets/plan.txt": "retry the secret plan\n",
}


class Origin:
    def __init__(self, folder):
        self.folder = folder
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        (folder.parent / "outside.txt").write_text("retry outside\n")
        (folder / "docs/out").symlink_to(folder.parent)
        (folder / "docs/code").symlink_to("../src")
        self.git("init", "-b", "main")
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(
            [program("git"), *identity, *arguments], cwd=self.folder, text=True
        )

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "Change")


@pytest.fixture
def origin(tmp_path):
    """A real repository, as the resource `code`."""
    made = Origin(tmp_path / "origin")
    apply(
        {
            "resources": [
                {
                    "name": "code",
                    "type": "repository",
                    "config": {"url": made.folder.as_uri(), "branch": "main"},
                }
            ]
        }
    )
    return made
