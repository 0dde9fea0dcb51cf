"""record.py DISTRIBUTION: its RECORD is true, and its modules have .pyc files."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import sys

files = importlib.metadata.distribution(sys.argv[1]).files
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
