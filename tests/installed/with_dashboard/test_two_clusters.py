"""Two clusters share the machine, and each runs a job through its own agent."""

from cluster import free_port, node, use_a_token, wait_for
from ray.job_submission import JobStatus, JobSubmissionClient


def head(dashboard):
    return node("--head", f"--port={free_port()}", f"--dashboard-port={dashboard}")


def run_a_job(dashboard):
    client = JobSubmissionClient(f"http://127.0.0.1:{dashboard}")
    job = client.submit_job(entrypoint="echo done")
    wait_for(lambda: client.get_job_status(job).is_terminal(), 120)
    assert client.get_job_status(job) == JobStatus.SUCCEEDED


def test_two_clusters_share_a_machine():
    use_a_token()
    first, second = free_port(), free_port()
    with head(first), head(second):
        run_a_job(first)
        run_a_job(second)
