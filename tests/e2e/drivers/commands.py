"""The command loop that both Python drivers share. harness/client.py describes the protocol."""

import asyncio
import contextlib
import json
import sys

import httpx


def http_client(target):
    headers = {"Authorization": f"Bearer {target['token']}"} if target["token"] else {}
    # Loading the system's roots is slow, and these clients speak plain HTTP on loopback.
    return httpx.AsyncClient(headers=headers, timeout=30, trust_env=False, verify=False)


def serve(connect, perform):
    """`connect(target)` makes a session; `perform(session, operation, params)` yields JSON results."""
    sessions, running = {}, {}

    def answer(command, **outcome):
        print(json.dumps({"id": command["id"], **outcome}), flush=True)

    async def run(command):
        try:
            key = json.dumps(command["target"])
            if key not in sessions:
                sessions[key] = await connect(command["target"])
            async with contextlib.aclosing(perform(sessions[key], command["operation"], command["params"])) as results:
                async for result in results:
                    answer(command, result=result)
            answer(command, done=True)
        except Exception as error:
            answer(command, error=f"{type(error).__name__}: {error}")

    async def read_commands():
        while line := await asyncio.to_thread(sys.stdin.readline):
            command = json.loads(line)
            if "abort" in command:
                running.pop(command["abort"]).cancel()
            else:
                running[command["id"]] = asyncio.create_task(run(command))

    asyncio.run(read_commands())
