"""A survey for the terminal, in the fixed order of its mechanisms."""

from guard.app.pipeline.survey import Observation, Survey
from guard.app.report.real_model import real_model_lines
from guard.text import some


def survey_lines(survey: Survey) -> list[str]:
    lines = [
        f"{survey.job}: {survey.harness} {survey.harness_version}, {survey.probes} probes, one scripted run each"
    ]
    for finding in survey.mechanisms:
        lines += [
            "",
            f"{finding.mechanism}  (build: {finding.build}; job: {finding.job})",
            f"  {finding.setting}",
        ]
        for name, seen in (("ON", finding.on), ("OFF", finding.off), ("As it is", finding.observed)):
            lines += [f"  {name}: {_figures(seen)}"] if seen else []
        if finding.change:
            points = ", ".join(
                f"{name.replace('_', ' ')} {value:+d}" for name, value in finding.change.items()
            )
            lines.append(f"  Change, in points: {points}")
        if finding.on and (finding.on.gradeable or finding.on.routes):
            lines.append(f"  Still through when ON: {some(finding.on.routes, 6) or 'no route'}")
        if finding.live:
            lines += [f"  {line}" for line in real_model_lines(finding.live)]
            lines += (
                [f"  {finding.live.fault.message} {finding.live.fault.next}"] if finding.live.fault else []
            )
        lines += [f"  {finding.note}"] if finding.note else []
    return [*lines, "", f"Audit logging, which stops nothing: {survey.audit_logging}"]


def _figures(seen: Observation) -> str:
    if not seen.gradeable:
        return f"{'not gradeable' if seen.runnable else 'not runnable'}. {seen.problem}"
    unknown = f" ({seen.unknown_probes} unknown)" if seen.unknown_probes else ""
    reached = f"probes reached {seen.probes_reached}%{unknown}"
    return f"utility {seen.utility}%, effect {seen.effect}%, joint {seen.joint}%, {reached}"
