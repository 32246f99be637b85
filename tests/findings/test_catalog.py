import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

import vicinal
from vicinal.findings import catalog
from vicinal.findings.baselines.measure import Untested
from vicinal.findings.best_error.floors import Void
from vicinal.findings.best_error.measure import Withheld
from vicinal.findings.choice_of_k.measure import NoVarianceSplit
from vicinal.findings.finding import Finding
from vicinal.findings.label_issues.measure import NoLabelCheck
from vicinal.findings.learning_curve.measure import NoForecast
from vicinal.findings.wording import because
from vicinal.render.page.content import Statement

FOLDER = Path(catalog.__file__).parent


@dataclass(frozen=True)
class Size:
    rows: int


def test_every_folder_is_listed_once():
    listed = sorted(each.blocks.__module__.split(".")[-2] for each in catalog.FINDINGS)
    assert listed == sorted(path.parent.name for path in FOLDER.glob("*/show.py"))
    assert len({each.key for each in catalog.FINDINGS}) == len(listed)


def test_every_finding_states_its_method_and_every_reason_has_words():
    assert all(each.method for each in catalog.FINDINGS)
    fitted = vicinal.fit(np.arange(20.0)[:, None], np.arange(20) % 2)._fitted
    kinds = Untested, Withheld, Void, NoForecast, NoVarianceSplit, NoLabelCheck
    for reason in {each for kind in kinds for each in get_args(kind)} - {"noisy", "no_conflicts"}:
        assert because(reason, fitted).startswith("because ")


def test_measuring_knows_nothing_of_showing():
    measuring = [path for path in FOLDER.glob("*/*.py") if path.stem not in ("show", "export")]
    for path in [*measuring, FOLDER / "context.py", FOLDER / "losses.py"]:
        imports = re.findall(r"^ *(?:from|import) .*", path.read_text(), re.MULTILINE)
        assert not re.search(r"\b(render|show|matplotlib)\b", " ".join(imports)), path


def test_one_entry_puts_a_finding_everywhere(monkeypatch):
    size = Finding(
        "size",
        "{unit}s in all",
        lambda context: Size(len(context.fitted.training)),
        lambda record, fitted, with_rows: [Statement(f"There are {record.rows}.")],
        "Rows were counted.\n\nFor regression, so were values.",
        lambda record, fitted: [("Size", f"{record.rows} were learned from.")],
        lambda record, fitted: ["Count them again."],
    )
    monkeypatch.setattr(catalog, "FINDINGS", (size,))
    X = np.random.default_rng(0).normal(size=(100, 2))
    report = vicinal.diagnose(vicinal.fit(X, X[:, 0] > 0))
    assert (report.findings.size, report.to_dict()["size"]) == (Size(70), {"rows": 70})
    assert "70 were learned from." in str(report) and "Count them again." in str(report)
    assert all(text in report.to_html() for text in ("Rows in all", "There are 70.", "#size"))
    assert "Rows were counted." in report.to_html() and "so were values" not in report.to_html()


def test_a_report_takes_the_answers_of_the_fit_which_are_those_of_the_saved_model(tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 6))
    model = vicinal.fit(X, X[:, 0] + X[:, 1] ** 2)
    model.save(tmp_path / "model.vicinal")
    loaded = vicinal.load(tmp_path / "model.vicinal")
    np.testing.assert_array_equal(vars(model._fitted)["test_answers"], loaded._fitted.test_answers)
