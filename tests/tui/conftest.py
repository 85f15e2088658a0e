import pytest


@pytest.fixture(autouse=True)
def _faults_in_jobs_fail_the_test(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORTUI_DEBUG", "1")
    monkeypatch.chdir(tmp_path)  # exports land here
