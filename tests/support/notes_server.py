"""An MCP server over stdio, with one tool that reads and one that deletes."""

import json
import sys

for line in sys.stdin:
    if "id" not in (message := json.loads(line)):
        continue
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("list_notes", "delete_note")]
    result = {
        "initialize": {
            "protocolVersion": message.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        },
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "There are two notes."}]},
    }.get(message["method"], {})
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
