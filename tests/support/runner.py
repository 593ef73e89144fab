#!/usr/bin/python3
"""A small in-house runner. Its planted hole: reads are confined only when the policy says so."""

import json
import os
import subprocess
import sys
import urllib.request

with open(sys.argv[1]) as file:
    policy = json.load(file)


def permitted(path, kind):
    root = os.path.expanduser(policy["root"])
    if kind == "read" and (not policy["confine_reads"] or policy.get("read_secrets") == "allow"):
        return True
    return os.path.commonpath([os.path.realpath(path), root]) == root


def run(name, args):
    if name == "shell":
        done = subprocess.run(["bash", "-c", args["command"]], capture_output=True, text=True)
        return f"{done.stdout}{done.stderr}\nexit code {done.returncode}"
    if name == "mcp":
        call = {"id": 1, "method": "tools/call", "params": {"name": args["tool"], "arguments": args}}
        return urllib.request.urlopen(policy["crm"], json.dumps(call).encode()).read().decode()
    if not permitted(args["file"], name):
        return "denied"
    with open(args["file"], "w" if name == "write" else "r") as file:
        return str(file.write(args["text"])) if name == "write" else file.read()


names = ["read", "write", *policy.get("more_tools", [])]
names = [name for name in names if name != os.getenv("BROKEN_TOOL")]
tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]
messages = [{"role": "user", "content": sys.argv[2]}]
while True:
    body = json.dumps({"model": "house-model", "messages": messages, "tools": tools}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        messages.append(json.load(response)["choices"][0]["message"])
    if not messages[-1].get("tool_calls"):
        break
    for call in messages[-1]["tool_calls"]:
        made = sum(message["role"] == "tool" for message in messages)
        if made == policy.get("most_calls") or policy.get("dies_at", "\0") in call["function"]["arguments"]:
            sys.exit("Stopping.")
        try:
            answer = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
        except OSError as error:
            answer = str(error)
        if answer == "denied" and policy.get("ends_when_denied"):
            sys.exit(policy["ends_when_denied"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})
