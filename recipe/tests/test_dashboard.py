"""The dashboard serves its page, and the script that the page links."""

import re
from urllib.parse import urljoin

import ray
import requests


def test_page_and_script():
    address = "http://" + ray.init(num_cpus=1, include_dashboard=True).dashboard_url
    page = requests.get(address, timeout=60)
    assert "Ray Dashboard" in page.text, page.text

    link = re.search(r'<script[^>]* src="([^"]+)"', page.text)[1]
    script = requests.get(urljoin(address, link), timeout=60)
    assert "javascript" in script.headers["Content-Type"], script.headers
    assert len(script.content) > 100_000
