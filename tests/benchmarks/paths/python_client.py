"""The actions in the Python client, blocking or with asyncio."""

import asyncio
import inspect
import itertools
import time
from types import SimpleNamespace

from paths.jobs import PIPELINED_STEPS
from paths.scene import SUBJECT

import stepwell

_LOOP = asyncio.new_event_loop()


async def _done(result):
    return await result if inspect.isawaitable(result) else result


async def _pipeline(session, gradients):
    pipeline = session.pipeline()
    for _ in range(PIPELINED_STEPS):
        await _done(pipeline.step(gradients))
    await _done(pipeline.wait())


def _sixteen_bits(name):
    return lambda s, _: s.session.step(s.gradients, gradient_dtype=name, reply_dtype=name)


ACTIONS = {
    "step": lambda s, _: s.session.step(s.gradients),
    "float16": _sixteen_bits("float16"),
    "bfloat16": _sixteen_bits("bfloat16"),
    "transposed": lambda s, _: s.session.step(s.transposed),
    "step with options": lambda s, _: s.session.step(s.gradients, lr=0.5, rho=0.8),
    "pipeline": lambda s, _: _pipeline(s.session, s.gradients),
    "rows": lambda s, _: s.session.step({"w": stepwell.Rows(s.rows, s.gradients["w"])}),
    "read rows": lambda s, _: s.session.parameters(rows={"w": s.rows}),
    "create": lambda s, id: s.client.create_session(id, s.gradients),
    "get": lambda s, _: s.session.info(),
    "read": lambda s, _: s.session.parameters(),
    "read state": lambda s, _: s.session.state(),
    "set parameters": lambda s, _: s.session.set_parameters(s.gradients, expected_step=next(s.at)),
    "set options": lambda s, _: s.session.set_options(rho=0.8),
    "list": lambda s, _: s.client.list_sessions(),
    "export": lambda s, _: s.session.export(s.file),
    "import": lambda s, id: s.client.import_session(id, s.file),
    "clone": lambda s, id: s.session.clone(id),
    "delete": lambda s, id: s.client.delete_session(id),
    "load": lambda s, id: s.client.open_session(id),
}


async def _time(kind, scene, action, ids):
    client = scene.client(kind)
    session = await _done(client.open_session(SUBJECT))
    s = SimpleNamespace(
        **vars(scene),
        client=client,
        session=session,
        at=itertools.count(await _done(session.step_count)),
        transposed={name: array.copy("F") for name, array in scene.gradients.items()},
    )
    seconds = []
    for id in ids:
        start = time.perf_counter()
        await _done(ACTIONS[action](s, id))
        seconds.append(time.perf_counter() - start)
    await _done(client.close())
    return seconds


def time_blocking(scene, action, ids):
    return _LOOP.run_until_complete(_time(stepwell.Client, scene, action, ids))


def time_asyncio(scene, action, ids):
    return _LOOP.run_until_complete(_time(stepwell.AsyncClient, scene, action, ids))
