"""A folder in place of Hugging Face's cache, on a machine that is offline."""

import shutil

from evenslice.learners.text.encoder_files import OPTIONAL


class HubCache:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        for name, value in {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)

    def publish(self, name, digit, files):
        """The revision that consists of this digit becomes the newest."""
        repository, revision = self.folder / f"models--{name.replace('/', '--')}", digit * 40
        written = {f"snapshots/{revision}/{file}": content for file, content in files.items()}
        written |= {f".no_exist/{revision}/{file}": b"" for file in OPTIONAL if file not in files}
        for path, content in (written | {"refs/main": revision.encode()}).items():
            (repository / path).parent.mkdir(parents=True, exist_ok=True)
            (repository / path).write_bytes(content)

    def clear(self):
        shutil.rmtree(self.folder)
