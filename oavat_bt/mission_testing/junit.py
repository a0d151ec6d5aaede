"""JUnit XML, which CI servers display."""

import re
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from oavat_bt.mission_testing.trial import TrialResult

JUNIT_SIGNATURE = b'<testsuites name="oavat test"'
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def format_junit(
    mission_name: str, results: Sequence[TrialResult], format_repeat_command: Callable[[int], str]
) -> str:
    """Return one test suite with a test case for each seed."""
    failure_count = sum(bool(result.failures) for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(failure_count),
        "errors": "0",
        "time": f"{sum(result.cpu_s for result in results):.1f}",
    }
    root = ElementTree.Element("testsuites", {"name": "oavat test", **totals})
    suite = ElementTree.SubElement(root, "testsuite", {"name": mission_name, **totals})
    for result in results:
        attributes = {"classname": mission_name, "name": f"seed {result.seed}", "time": f"{result.cpu_s:.1f}"}
        case = ElementTree.SubElement(suite, "testcase", attributes)
        if result.failures:
            failure = ElementTree.SubElement(case, "failure", message=result.failures[0])
            failure.text = "\n".join(
                [*result.failures, f"Repeat with video: {format_repeat_command(result.seed)}"]
            )
    ElementTree.indent(root)
    text = INVALID_XML_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
