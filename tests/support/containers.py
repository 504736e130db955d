"""Postgres, NATS and Temporal in containers, on a machine that has a Docker engine."""

import os
import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"


@contextmanager
def containers_if_docker_answers():
    """Yields the settings that point a stack at them, or none, so that it starts its own servers."""
    if os.environ.get("TEST_CONTAINERS") == "0" or not _docker_answers():
        yield {}
        return
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import ExecWaitStrategy, LogMessageWaitStrategy

    images = {name: spec["image"] for name, spec in yaml.safe_load(COMPOSE.read_text())["services"].items()}
    password = f"p{secrets.token_hex()}"
    with ExitStack() as running:

        def start(container, port):
            running.enter_context(container.with_bind_ports(port, ("127.0.0.1", None)))
            return f"127.0.0.1:{container.get_exposed_port(port)}"

        postgres = DockerContainer(images["postgres"], env={"POSTGRES_PASSWORD": password, "POSTGRES_DB": "tradetape"})
        postgres.waiting_for(ExecWaitStrategy(["pg_isready", "--host", "127.0.0.1"]))
        nats = DockerContainer(images["nats"], command=f"--jetstream --user test --pass {password}")
        nats.waiting_for(LogMessageWaitStrategy("Server is ready"))
        temporal = DockerContainer(images["temporal"], command="server start-dev --headless --ip 0.0.0.0")
        yield {
            "TRADETAPE_DATABASE_URL": f"postgresql://postgres:{password}@{start(postgres, 5432)}/tradetape",
            "TRADETAPE_NATS_URL": f"nats://test:{password}@{start(nats, 4222)}",
            "TRADETAPE_TEMPORAL_ADDRESS": start(temporal, 7233),
        }


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False
