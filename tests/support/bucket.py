"""An S3 server on loopback, and the guard that keeps every test away from a real cloud."""

import logging
import os
import socket
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from evenslice.store import locations

SECRET = "dummy-secret-that-must-not-be-stored"
# It is bound and never listens, so a client without a server of its own is refused at once.
_nowhere = socket.socket()


def keep_off_the_clouds():
    """For this process, and all that it starts."""
    _nowhere.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{_nowhere.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{address}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        CLOUD_STORAGE_EMULATOR_ENDPOINT=f"http://{address}",
        GCE_METADATA_ROOT=address,
        no_proxy=",".join(filter(None, [os.getenv("no_proxy"), "127.0.0.1"])),
    )
    connect = locations._connect

    def only_to_loopback(bucket, process):
        assert bucket.startswith("s3://") and "//127.0.0.1:" in os.environ["AWS_ENDPOINT_URL"]
        return connect(bucket, process)

    locations._connect = only_to_loopback


class Server:
    """moto, behind a layer that notes each request and can make some fail."""

    def __init__(self):
        from moto.server import create_backend_app

        self._moto = create_backend_app("s3")
        self.requests = []
        # Takes a request's path and query, and returns the status to refuse it with, if any.
        self.refusal = lambda path, query: None
        self.page_length = None

    def __call__(self, environ, start_response):
        path, query = unquote(environ["PATH_INFO"]), environ["QUERY_STRING"]
        self.requests.append((environ["REQUEST_METHOD"], path, query))
        if status := self.refusal(path, unquote(query)):
            start_response(f"{status} Refused", [("Content-Type", "application/xml")])
            code = "AccessDenied" if status == 403 else "InternalError"
            return [f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()]
        if self.page_length and "list-type" in query:
            environ["QUERY_STRING"] = f"max-keys={self.page_length}&{query}"
        return self._moto(environ, start_response)

    def downloaded(self):
        """The names of the files, since the last call."""
        found = {path for method, path, query in self.requests if method == "GET" and not query}
        self.requests.clear()
        return {Path(path).name for path in found}

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"lake-{uuid.uuid4().hex[:8]}"))
        return f"s3://{name}"

    def upload(self, local, url):
        """A file, or all under a folder."""
        bucket, _, key = url.removeprefix("s3://").partition("/")
        for file in filter(Path.is_file, [Path(local), *Path(local).rglob("*")]):
            name = Path(key, file.relative_to(local)).as_posix()
            self.client.put_object(Bucket=bucket, Key=name, Body=file.read_bytes())
        return url

    def remove(self, url):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        self.client.delete_object(Bucket=bucket, Key=key)


@contextmanager
def s3_server():
    """Call `keep_off_the_clouds` first."""
    import boto3
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener = make_server("127.0.0.1", 0, server := Server(), threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    before, endpoint = os.environ["AWS_ENDPOINT_URL"], f"http://127.0.0.1:{listener.server_port}"
    os.environ["AWS_ENDPOINT_URL"] = endpoint
    server.client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
    try:
        yield server
    finally:
        os.environ["AWS_ENDPOINT_URL"] = before
        listener.shutdown()
