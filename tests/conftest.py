"""Fixtures for every test. Data is really committed, because runs use threads of their own."""

pytest_plugins = [
    "tests.support.database",
    "tests.support.cast",
    "tests.support.model",
    "tests.support.servers",
    "tests.support.sshd",
    "tests.support.mcp",
    "tests.support.browser",
]
