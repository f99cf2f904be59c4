import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import httpx
import orjson
import pytest
from sqlalchemy import func, select

from doorstep.service.store import Store, tables


@pytest.mark.parametrize("queue", ["nats"], indirect=True)
def test_it_reports_waits_out_the_broker_and_finishes_its_batch_on_sigterm(
    queue, saved_model, database, parcels, now, eventually
):
    command = [sys.executable, "-m", "doorstep", "worker", saved_model, "--port", "0", "--now", now.isoformat()]
    settings = {"DOORSTEP_QUEUE": queue.address, "DOORSTEP_DATABASE": str(database), "DOORSTEP_API_KEY": "key-1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | settings, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            with httpx.Client(
                base_url=line.split()[-1].removesuffix("/healthz"), timeout=120, trust_env=False
            ) as client:
                assert client.get("/healthz").status_code == 200
                assert client.get("/metrics").status_code == 401
                queue.server.kill()
                try:
                    eventually(lambda: client.get("/healthz").status_code == 503)
                finally:
                    queue.server.start()
                broker, (first, *rest) = queue.open(), parcels(2001)
                broker.send([orjson.dumps(first), b"junk"])
                key = {"Authorization": "Bearer key-1"}
                eventually(lambda: "acknowledged_total 2.0" in client.get("/metrics", headers=key).text)
                metrics = client.get("/metrics", headers=key).text
                assert "doorstep_dead_letters 1.0" in metrics and "doorstep_changes_published_total 1.0" in metrics
                eventually(lambda: client.get("/healthz").status_code == 200)

            # The write lock keeps the worker in the middle of its batch until the signal has come.
            stream = broker.incoming.replace(".", "-")
            with closing(Store(database)) as store, store.writing():
                broker.send([orjson.dumps(rest)])
                eventually(lambda: queue.server.ask(lambda js: js.consumer_info(stream, "workers")).num_ack_pending)
                process.send_signal(signal.SIGTERM)
                time.sleep(0.5)
            log = process.communicate(timeout=120)[1]
        finally:
            process.kill()

    assert process.returncode == 0 and broker.backlog() == 0
    with closing(Store(database)) as store, store.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(tables.shipments)) == len(queue.published()) == 2001
    assert [json.loads(line) for line in log.splitlines()][-1]["message"] == "Stopped"
    assert not any(secret in line + log for secret in (queue.server.password, "key-1", "junk", "Traceback"))
