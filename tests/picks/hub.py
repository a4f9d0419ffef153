"""An HTTP server on loopback that gives GitHub's documented replies for one repository, org/project."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "token-for-tests"
ROOT = "/api/v3/repos/org/project"
PAGE = 2


class Hub:
    def __init__(self, bare):
        self.remotes = {"org": bare}
        self.pulls, self.writes = [], []
        self.pages = {"": {"full_name": "org/project"}}  # path -> what a GET answers
        self.faults = []  # (verb, status, headers, whether the request takes effect); None lets one pass
        self.allows_drafts = True
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.hub = self
        self.url = f"http://127.0.0.1:{self.server.server_port}/api/v3"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def tip(self, branch, owner="org"):
        command = ["git", "-C", self.remotes[owner], "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def answer(self, verb, path, query, content):
        if verb == "POST":
            return self._create(content)
        if verb == "PATCH":
            pull = self.pulls[int(path.rpartition("/")[2]) - 100]
            pull.update(content)
            return 200, pull
        if path == "/pulls":
            return 200, [
                pull for pull in self.pulls if all(pull[key] == query[key] for key in ("head", "base"))
            ]
        if path.startswith("/branches/") and (tip := self.tip(path.removeprefix("/branches/"))):
            return 200, {"commit": {"sha": tip}}
        key = path + "".join(f"?{query[name]}" for name in ("labels", "milestone") if name in query)
        return (200, self.pages[key]) if key in self.pages else (404, {"message": "Not Found"})

    def _create(self, content):
        owner, branch = content["head"].split(":")
        problems = {
            "head is invalid": not self.tip(branch, owner),
            "too long": len(content["title"]) > 256 or len(content["body"]) > 65536,
            "A pull request already exists": any(pull["head"] == content["head"] for pull in self.pulls),
            "Draft pull requests are not supported in this repository.": content["draft"]
            > self.allows_drafts,
        }
        if errors := [{"code": "custom", "message": text} for text, found in problems.items() if found]:
            return 422, {"message": "Validation Failed", "errors": errors}
        number = 100 + len(self.pulls)
        self.pulls.append(
            content | {"number": number, "state": "open", "html_url": f"{self.url}/pull/{number}"}
        )
        return 201, self.pulls[-1]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        hub, url = self.server.hub, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        content = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        request = self.command, url.path.removeprefix(ROOT), query, content
        if self.headers.get("Authorization") != f"token {TOKEN}":
            return self.reply(401, {"message": f"Bad credentials {self.headers.get('Authorization')}"})
        hub.writes += [self.command] * (self.command != "GET")
        if hub.faults and hub.faults[0][0] == self.command:
            _, status, headers, takes_effect = hub.faults.pop(0)
            if status:
                if takes_effect:
                    hub.answer(*request)
                return self.reply(status, {"message": "Trouble"}, headers)
        status, body = hub.answer(*request)
        page, headers = int(query.get("page", 1)), {}
        if isinstance(body, list):
            if body[page * PAGE :]:
                following = (
                    f"{hub.url.removesuffix('/api/v3')}{url.path}?{urlencode(query | {'page': page + 1})}"
                )
                headers["Link"] = f'<{following}>; rel="next"'
            body = body[(page - 1) * PAGE : page * PAGE]
        return self.reply(status, body, headers)

    do_GET = do_POST = do_PATCH = handle_any

    def reply(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
