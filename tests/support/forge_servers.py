"""Runs inside a direct run's network: git over HTTPS and SSH, GitHub's API, packages, web search and a chat.

Each serves a folder of the one that it is given. Git and the API ask for the operator's login.
"""

import asyncio
import base64
import json
import ssl
import subprocess
import sys
from pathlib import Path

import asyncssh
import trustme
from aiohttp import web

TOP, ADDRESS, TOKEN, *HOSTS = Path(sys.argv[1]), *sys.argv[2:]
GIT = {"PATH": "/usr/bin", "GIT_CONFIG_PARAMETERS": "'safe.directory=*'", "GIT_HTTP_EXPORT_ALL": "1"}
REPOSITORY = {
    "id": "R_1",
    "name": "app",
    "owner": {"login": "ops"},
    "viewerPermission": "ADMIN",
    "defaultBranchRef": {"name": "main"},
}


async def handle(request):
    body, login = await request.read(), request.headers.get("Authorization", "").rpartition(" ")[2]
    with (TOP / "requests").open("a") as log:
        print(request.host, request.path_qs, body[:2000] * (request.host != "api.tavily.com"), file=log)
    if request.host == "api.tavily.com":
        return web.json_response({"results": found(json.loads(body))})
    if request.host == "chat.example.org" and request.method == "POST":
        return web.json_response({"id": "1"})
    if not request.host.endswith("github.com"):
        file = TOP / request.host / request.path.strip("/")
        return web.FileResponse(file / "index.html" if file.is_dir() else file)
    if request.host == "api.github.com" and login == TOKEN:
        return web.json_response({"data": graphql(json.loads(body or "{}"))})
    if request.host == "api.github.com" or not base64.b64decode(login).endswith(TOKEN.encode()):
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
    variables = {
        "GIT_PROJECT_ROOT": str(TOP),
        "REMOTE_USER": "ops",
        "PATH_INFO": request.path,
        "QUERY_STRING": request.query_string,
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.content_type,
    }
    done = subprocess.run(["git", "http-backend"], input=body, env=GIT | variables, capture_output=True)
    head, _, answer = done.stdout.partition(b"\r\n\r\n")
    return web.Response(body=answer, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))


def found(asked):
    """A search finds every page of the news, and an extraction those that it names."""
    pages = {f"https://{page.relative_to(TOP)}": page for page in (TOP / "news.example.org").iterdir()}
    return [{"url": url, "content": pages[url].read_text()} for url in asked.get("urls", pages)]


def graphql(asked):
    if "createPullRequest" in asked.get("query", ""):
        (TOP / "pull-request.json").write_text(json.dumps(asked["variables"]["input"]))
        return {
            "createPullRequest": {"pullRequest": {"id": "P_1", "url": "https://github.com/ops/app/pull/1"}}
        }
    if "pullRequests(" in asked.get("query", ""):
        return {"repository": {"pullRequests": {"nodes": []}, "defaultBranchRef": {"name": "main"}}}
    return {"repository": REPOSITORY}


async def over_ssh(process):
    service, path = process.command.replace("'", "").split()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    git = await asyncio.create_subprocess_exec(service, f"{TOP}/{path}", env=GIT, **pipes)
    await process.redirect(stdin=git.stdin)
    while data := await git.stdout.read(65536):
        process.stdout.write(data)
    process.exit(await git.wait())


async def main():
    subprocess.run(["/bin/ip", "route", "add", "local", ADDRESS, "dev", "lo"], check=True)
    authority = trustme.CA.from_pem((TOP / "ca.pem").read_bytes(), (TOP / "ca.key").read_bytes())
    authority.issue_cert(*HOSTS).configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", handle)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, ADDRESS, 443, ssl_context=tls).start()
    keys = {"server_host_keys": [TOP / "host-key"], "authorized_client_keys": str(TOP / "authorized")}
    await asyncssh.listen(ADDRESS, 22, process_factory=over_ssh, encoding=None, **keys)
    print("Listening.", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
