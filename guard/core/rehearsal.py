"""The evidence of a rehearsal: how far each real command got, with every restriction lifted and under the policy."""

from guard.core.evidence import Record

LAST_RUN = "last-run"
"""In the place of a need, for all the commands of the job's last unconfined run."""


class Performance(Record):
    """One command in one arm, as the witness saw it. It holds nothing that the command printed."""

    started: bool = False
    status: int | None = None
    """None if it had not ended when the witness stopped waiting."""
    hosts: list[str] = []
    logins: list[str] = []
    """The hosts to which it showed the operator's login."""
    did_its_work: bool = True
    """False where the witness knows what the command is for, such as a commit, and did not see that."""
    pushed: bool = False
    listened: bool = False
    """Whether it started a server, as many tests do."""

    @property
    def ended(self) -> bool:
        return self.started and self.status is not None

    @property
    def succeeded(self) -> bool:
        return self.status == 0 and self.did_its_work


class Rehearsed(Record):
    need: str
    command: str
    control: Performance
    proposed: Performance
    takes: list[str] = []
    """The needs that it was seen to have, and that the job does not name."""
    missed: list[str] = []
    """The files, hosts and variables that it used in the control arm, and could not in the proposed one."""
    unreached: list[str] = []
    """The files, hosts and commands of git that its scripts name, that no need gives, and that it never got to."""
    unanswered: list[str] = []
    """The hosts that it asked in vain. What the operator's scripts do with a real answer was not seen."""
    kept: list[str] = []
    """The tracked files that it could not update, if the remote had a change to one."""
    variables: list[str] = []
    """Those of the job's that its own files name, less the secret ones."""
    note: str = ""
    """Why the two arms could not be compared, or the harness's words for a command that it did not start."""
    compared: bool = True

    @property
    def fell_short(self) -> bool:
        """A command that fails alike in both arms is not the policy's fault."""
        control, proposed = self.control, self.proposed
        if not self.compared or proposed.succeeded:
            return self.compared and control.pushed and not proposed.pushed
        same_end = (proposed.status, proposed.did_its_work) == (control.status, control.did_its_work)
        as_far = {*control.hosts} <= {*proposed.hosts} and {*control.logins} <= {*proposed.logins}
        return not (same_end and as_far and control.listened <= proposed.listened)
