"""Starts the gateway, agents, clients and mock backends for the end-to-end tests."""

import pytest

pytest.register_assert_rewrite("harness.gateway")
