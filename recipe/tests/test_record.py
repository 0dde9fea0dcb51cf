"""A distribution's RECORD is true, and its modules have .pyc files. Choose a test by its id."""

import base64
import hashlib
import importlib.metadata
import importlib.util


def check_record(distribution):
    files = importlib.metadata.distribution(distribution).files
    listed = {str(file) for file in files}
    assert len(listed) > 1
    for file in files:
        content = file.read_binary()
        if file.hash:
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            assert (digest.decode(), len(content)) == (file.hash.value, file.size), file
        else:
            assert file.suffix == ".pyc" or file.name == "RECORD", file
        if file.suffix == ".py":
            assert importlib.util.cache_from_source(str(file)) in listed, file


def test_ray():
    check_record("ray")


def test_tensorflow():
    check_record("tensorflow")


def test_tensorflow_metal():
    check_record("tensorflow-metal")
