# What a Mac can show without a container engine: the quick tier, and the on-site surveyor under Seatbelt.
name: macOS
on: [push, pull_request]
permissions:
  contents: read
jobs:
  quick:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: brew install python@3.13
      - run: scripts/test quick
      - if: ${{ !cancelled() }}
        run: .venv/bin/pytest tests/run/test_on_machine.py
