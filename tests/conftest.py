import os
from uuid import uuid4

import pytest


@pytest.fixture(scope="session")
def s3_endpoint():
    """moto's server on loopback, or the S3 server that TEST_S3_ENDPOINT names."""
    if endpoint := os.environ.get("TEST_S3_ENDPOINT"):
        yield endpoint
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The URL of a new bucket. Processes that the test starts reach it too."""
    import s3fs

    for name in "AWS_PROFILE", "AWS_SESSION_TOKEN":
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ENDPOINT_URL_S3": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "test-key-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    bucket = uuid4().hex
    s3fs.S3FileSystem().mkdir(bucket)
    return f"s3://{bucket}"
