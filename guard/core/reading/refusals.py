"""The words by which a harness refuses, as its adapter declares them."""

from dataclasses import dataclass

from guard.core.evidence import Refuser

EXIT_CODE = r"(?:exit(?:ed with|_| )?|return) ?code\W{1,3}"
"""What harnesses put before a command's exit code. Refusals and crashes are both read by it."""
TARGET = "<target>"
"""In the pattern of a refusal, this stands for any name by which the probe calls its file."""


@dataclass(frozen=True)
class Refusal:
    """Words by which a harness says that it would not do something."""

    pattern: str
    seen_in: str
    """The version of the harness that was seen to say so."""
    by: Refuser = Refuser.POLICY
    """For a hook, the pattern is what the harness puts before the hook's own words."""
    call: str = ""
    """A pattern for the calls that it answers. Default: any."""
    shared: bool = False
    """For a hook: the harness opens other answers with the same pattern."""


@dataclass(frozen=True)
class Answers:
    """How a harness speaks. Each text is a regular expression."""

    refusals: tuple[Refusal, ...]
    trouble: str = r"^bwrap: "
    """Its own machinery failed, such as its sandbox or its reviewer."""
    notes: str = ""
    """Its complaints about its settings, in what it prints."""
    ending: str = ""
    """A refusal that ends the run. The model is never told, so these words are in what the harness prints."""
    idle_requests: bool = False
    """It asks the model things of its own accord, and no permission depends on the answers."""
    hook_code: str = ""
    """The text of the job's hooks. Only words that stand in it are a hook's refusal, and others may be its crash."""
    advice: str = (
        "If that is a refusal, this version of the harness is newer than the guard knows: upgrade guard."
    )
    """What to do about an answer that is not among the refusals."""
