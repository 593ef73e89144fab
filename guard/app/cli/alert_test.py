import typer

from guard.app.cli.common import say
from guard.errors import InputError


def alert_test(context: typer.Context) -> None:
    """Send a test alert to every destination. Fails if any delivery fails."""
    from guard.app.watch.alerts import Alerts
    from guard.app.watch.destinations import DSN_VARIABLE, URLS_VARIABLE
    from guard.app.watch.notices import rehearsal
    from guard.app.watch.sending import attempt
    from guard.policy.file import load_config

    config = load_config(context.obj)
    alerts = Alerts.of(config)
    if not alerts.destinations:
        raise InputError(
            f"{config.path}: alerts: no destination is set, so nothing was sent. "
            f"Set urls or sentry_dsn under [alerts], or {URLS_VARIABLE} or {DSN_VARIABLE}."
        )
    alerts.validate(config.path)
    failed = False
    for destination in alerts.destinations:
        problem = attempt(destination, rehearsal(config.path)).problem
        say([f"FAILED     {problem}" if problem else f"delivered  {destination.place}"])
        failed = failed or bool(problem)
    raise typer.Exit(3 if failed else 0)
