import re

import pytest

from chaoslab.features.check.probes.events_unknown_job import made_up
from chaoslab_clients.api import JobHandle


@pytest.mark.parametrize(
    ("real", "form"),
    [
        ("7", r"\d{6}"),
        ("00000042", r"\d{8}"),
        ("job-12", r"job-\d{6}"),
        ("1796372843920171008", r"1796372843920\d{6}"),
        ("0b9e7c1a-52f1-4c7e-9a55-0123456789ab", r"0b9e7c1a-52f1-4c7e-9a55-[0-9a-f]{12}"),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV", r"[0-9A-HJKMNP-TV-Z]{26}"),
        ("exp_abcdefgh", r"exp_[a-z]{8}"),
        ("projects/p1/operations/op-3", r"projects/p1/operations/op-\d{6}"),
        ("http://127.0.0.1:81/v2/jobs/1/status?api-version=1", r".*:81/v2/jobs/\d{6}/status.*=1"),
    ],
)
def test_a_made_up_id_has_the_form_of_a_real_one(real, form):
    fake = made_up(JobHandle(real)).id
    assert fake != real
    assert re.fullmatch(form, fake)


def test_only_the_id_changes_in_a_link():
    job = made_up(JobHandle("1", {"events": "http://127.0.0.1:1/v1/jobs/1/events"}))
    assert job.links == {"events": f"http://127.0.0.1:1/v1/jobs/{job.id}/events"}
