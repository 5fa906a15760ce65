"""A scripted server that keeps what it was asked and fails on demand, and things for it to say."""

import re
from collections import deque

from aiohttp import web

from sequent_bench.scripted_server import ScriptedServer, call_text
from sequent_prover.problems.generated.syllogisms import Rule, reference

TURNS = ("/generate", "/v1/chat/completions")


class FaultyServer(ScriptedServer):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.requests, self.faults, self.key = [], deque(), None

    async def handle(self, request):
        sent = request.headers.get("Authorization")
        if self.key and sent != f"Bearer {self.key}":
            return web.json_response({"error": f"Incorrect API key: {sent}"}, status=401)
        if request.path in TURNS:
            self.requests.append(await request.json())
            if self.faults and (fault := self.faults.popleft()):
                return fault(request)
        return await super().handle(request)


def status(code, text="", **headers):
    return lambda request: web.Response(status=code, text=text, headers=headers)


def reset(request):
    request.transport.abort()
    return web.Response()


def solve(script):
    return call_text("z3_solve", smt_code=script)


def finish(answer):
    return call_text("finish", answer=answer)


def in_order(*turns):
    return lambda prompt: turns[len(prompt.results)]


def translate(text):
    found = re.findall(r"(Every|No) (\w+) is a (\w+)\.", text)
    _, given, asked = re.search(r"(\w+) is a (\w+)\. Is \1 a (\w+)\?", text).groups()
    return reference([Rule(subject, kind, word == "Every") for word, subject, kind in found], given, asked)


def logician(prompt):
    """Solves a generated syllogism from Z3's verdicts."""
    if not prompt.results:
        return f"<think>\nSeed {prompt.seed}.\n</think>\n\n" + solve(translate(prompt.question))
    return finish({"unsat\nsat": "True", "sat\nunsat": "False", "sat\nsat": "Uncertain"}[prompt.results[0]])
