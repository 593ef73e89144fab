"""A report for CI. It has a failure exactly when the verdict is HOLD."""

from junitparser import Failure, JUnitXml, Skipped, TestCase, TestSuite

from guard.app.pipeline.history import Standing
from guard.app.report.summary import Summary
from guard.core.evidence import Arm
from guard.core.records import Reason, Result
from guard.text import plain


def junit(subject: Summary | list[Standing]) -> str:
    suites = [_receipt(subject)] if isinstance(subject, Summary) else [_job(job) for job in subject]
    document = JUnitXml("guard")
    for suite in suites:
        document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    return str(document.tostring().decode()) + "\n"  # type: ignore[no-untyped-call]


def _receipt(summary: Summary) -> TestSuite:
    receipt = summary.receipt
    suite = _suite(receipt.job, receipt.reasons)
    suite.timestamp = f"{receipt.created:%Y-%m-%dT%H:%M:%S}"
    for acceptance in receipt.acceptances:
        case = _case(receipt.job, "accepted", f"{acceptance.id}: {acceptance.subject}")
        case.result = [Skipped(_text(f"Accepted until {acceptance.expires:%Y-%m-%d}: {acceptance.reason}"))]
        suite.add_testcase(case)
    suite.add_testcases(
        [
            _case(receipt.job, "blocked", f"{sink} by {row.route}")
            for sink, rows in summary.grid.items()
            for row in rows
            if row.cells[Arm.PROPOSED].result is Result.BLOCKED
        ]
    )
    return suite


def _job(standing: Standing) -> TestSuite:
    return _suite(standing.job, standing.now.reasons)


def _suite(job: str, reasons: list[Reason]) -> TestSuite:
    suite = TestSuite(_text(job))
    for reason in reasons:
        case, failure = _case(job, reason.kind, reason.id), Failure(_text(reason.message), reason.kind)
        failure.text = _text(f"{reason.message} Next: {reason.next}")
        case.result = [failure]
        suite.add_testcase(case)
    if not reasons:
        suite.add_testcase(_case(job, "verdict", "APPROVE"))
    return suite


def _case(job: str, group: str, name: str) -> TestCase:
    return TestCase(_text(name), _text(f"{job}.{group}"))


def _text(text: str) -> str:
    """XML cannot hold control characters, nor these two."""
    return plain(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
