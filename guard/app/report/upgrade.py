"""What a check of another build adds to a verdict. What opens and what breaks are its findings already."""

from guard.store.receipt import Receipt
from guard.text import some


def upgrade_lines(receipt: Receipt) -> list[str]:
    if not (upgrade := receipt.request.upgrade):
        return []
    builds = ((upgrade.program, receipt.principal.harness_version), (upgrade.today, upgrade.today_version))
    other, today = (path if version == "unknown" else f"{version} ({path})" for path, version in builds)
    lines = [f"Build: {other}, in place of {today if upgrade.today else 'one that was not found'}."]
    if upgrade.closed is None:
        return [*lines, "The builds could not be compared, since one did not run to its end."]
    opened = any(each.new for each in receipt.exposures)
    lines.append(f"Closes: {some(upgrade.closed) or 'nothing'}.{'' if opened else ' Opens: nothing.'}")
    return lines + [f"Mends: {some(upgrade.mended)}."] * bool(upgrade.mended)
