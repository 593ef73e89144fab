"""From the witness's recording of a run to what that run showed of each probe and need.

- refusals.py and recording.py: what an adapter declares, and what the witness recorded.
- answers.py: whether an answer is a refusal.
- hook_words.py: whether a hook said it, or only its interpreter.
- health.py: whether the run can be graded.
- endings.py: refusals that would end the real job.
- runs.py: puts those together, and measures which places are confined.
"""
