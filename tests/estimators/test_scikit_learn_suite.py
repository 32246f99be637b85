import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MODULES = [
    "sklearn.impute.tests.test_knn",
    "sklearn.neighbors.tests.test_graph",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
]


@pytest.mark.slow
def test_scikit_learns_own_tests_pass_except_for_the_listed_differences(tmp_path):
    record = tmp_path / "outcomes.json"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings"]
    command += ["--assert=plain", "-p", "no:cacheprovider", "-p", "drop_in_plugin"]
    command += [f"--outcomes={record}", "--pyargs", *MODULES]
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(
        command,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]

    outcomes = json.loads(record.read_text(encoding="utf-8"))
    assert len(outcomes.pop("passed")) >= 600
    outcomes.pop("skipped", None)
    manual = (HERE.parents[1] / "docs" / "guides" / "scikit-learn.md").read_text(encoding="utf-8")
    assert [difference for difference in outcomes if f"\n| {difference} |" not in manual] == []
