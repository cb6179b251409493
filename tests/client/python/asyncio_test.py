import asyncio

import numpy as np
import pytest

import stepwell


def run(address, job):
    async def main():
        async with stepwell.AsyncClient(address) as client:
            await job(client)

    asyncio.run(main())


def test_tasks_that_share_a_session_lose_no_step(server, name):
    async def job(client):
        session = await client.create_session(name, {"n": 0}, "sgd", lr=1)
        results = await asyncio.gather(*(session.step({"n": -1}) for _ in range(100)))
        assert sorted(result.step for result in results) == list(range(1, 101))
        assert await session.step_count == (await session.parameters())["n"] == 100

    run(server.address, job)


def test_large_tensors_pipelines_files_and_errors_work_as_when_blocking(server, name, tmp_path):
    async def job(client):
        w = np.arange(1_100_000, dtype="f4")
        session = await client.create_session(name, {"w": w}, "sgd", lr=1)
        async with session.pipeline() as pipeline:
            pending = [await pipeline.step({"w": w}) for _ in range(3)]
            results = await asyncio.gather(*(step.result() for step in reversed(pending)))
        assert [result.step for result in results] == [3, 2, 1]
        with pytest.raises(stepwell.InvalidArgument) as refusal:
            await session.step({"w": w[1:]})
        assert refusal.value.reason == "SHAPE_MISMATCH"
        await session.export(tmp_path / "file")
        copy = await client.import_session(name + "-copy", tmp_path / "file")
        assert np.array_equal((await copy.parameters())["w"], -2 * w)
        with pytest.raises(stepwell.NotFound):
            await client.open_session(name + "-absent")

    run(server.address, job)


def test_the_loop_runs_on_while_a_step_waits_for_a_restart(own_server):
    async def job(client):
        session = await client.create_session("restart", {"n": 0}, "sgd", lr=1)
        own_server.kill()
        step = asyncio.create_task(session.step({"n": -1}))
        await asyncio.sleep(0.2)
        assert not step.done()
        own_server.start()
        assert (await step).parameters["n"] == 1

    run(own_server.address, job)


def test_a_cancelled_step_does_not_answer_for_the_next(own_server):
    async def job(client):
        session = await client.create_session("cancel", {"a": 0, "b": 0}, "sgd", lr=1)
        own_server.freeze()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(session.step({"a": -1}), 0.1)
        own_server.thaw()
        result = await session.step({"b": -2})
        assert (result.repeated, result.parameters) == (False, {"b": 2})

    run(own_server.address, job)
