import contextlib
import functools
import ssl

import httpx
import pytest

from harness import client as clients
from harness import mcp, replica, wire
from harness.backend import Backend
from harness.gateway import Gateway, configuration
from harness.process import PATIENCE_SECONDS


@pytest.fixture
def start_gateway(tmp_path_factory):
    """Starts a gateway for this test. The arguments are those of `configuration`."""
    started = []

    def start(*upstreams, **settings):
        started.append(Gateway(configuration(*upstreams, **settings), tmp_path_factory.mktemp("gateway")))
        return started[-1]

    yield start
    for gateway in started:
        gateway.kill()
        print(gateway.log)


@pytest.fixture
def start_backend():
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Backend(**options)))


@pytest.fixture
def backend(start_backend):
    return start_backend()


@pytest.fixture
def gateway(start_gateway, backend):
    """A gateway with default settings in front of `backend`."""
    return start_gateway(backend)


@pytest.fixture
def open_http():
    """Makes plain HTTP clients that send the headers of an A2A 1.0 call."""
    with contextlib.ExitStack() as stack:
        trust_nothing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        defaults = {"headers": wire.HEADERS, "timeout": PATIENCE_SECONDS, "trust_env": False, "verify": trust_nothing}
        yield lambda **options: stack.enter_context(httpx.Client(**{**defaults, **options}))


@pytest.fixture
def http(open_http):
    return open_http()


@pytest.fixture(scope="session", params=replica.COMMANDS, ids="{}_agent".format)
def agent_sdk(request):
    return request.param


@pytest.fixture(scope="session")
def replicas(agent_sdk, tmp_path_factory):
    """Two replicas of the scripted agent, by name. Tests share them, so none may stop one."""
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(replica.Replica(agent_sdk, name, tmp_path_factory.mktemp("replica")))
            for name in ("a", "b")
        }


@pytest.fixture(scope="session")
def shared_gateway(replicas, tmp_path_factory):
    with Gateway(configuration(*replicas.values()), tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture
def deployment(shared_gateway, replicas):
    """The shared gateway and its replicas, with the calls of earlier tests already taken."""
    deployment = replica.Deployment(shared_gateway.url, replicas)
    deployment.take_called()
    earlier = len(shared_gateway.log)
    yield deployment
    print(shared_gateway.log[earlier:])


@pytest.fixture(scope="session")
def drivers():
    running = {sdk: clients.Driver(sdk) for sdk in clients.COMMANDS}
    yield running
    for driver in running.values():
        driver.kill()


@pytest.fixture(params=clients.COMMANDS, ids="{}_client".format)
def client_sdk(request):
    return request.param


@pytest.fixture(params=clients.TRANSPORTS, ids=["jsonrpc", "rest"])
def transport(request):
    return request.param


@pytest.fixture
def client(drivers, client_sdk, transport, deployment):
    """Each official client on each transport, pointed at `deployment`."""
    return clients.Client(drivers[client_sdk], deployment.url, transport)


@pytest.fixture
def sdks_agree_on_push_configs(agent_sdk, client):
    """Over 0.3 REST, the JavaScript server wants a bare config and the Python client sends it wrapped."""
    return (agent_sdk, client.version, client.transport) != ("js", "0.3", "HTTP+JSON")


@pytest.fixture(scope="session")
def mcp_servers(tmp_path_factory):
    """Gives two replicas of an SDK's MCP server, by name. Tests share them, so none may stop one."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def replicas(sdk):
            folders = {name: tmp_path_factory.mktemp("server") for name in ("a", "b")}
            return {name: stack.enter_context(mcp.McpReplica(sdk, name, folder)) for name, folder in folders.items()}

        yield replicas
