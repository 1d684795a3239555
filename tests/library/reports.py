"""Reads what `explain` says."""

import re


def host_calls_of(static, *arguments):
    """The names of the calls into Python that a run makes when nothing goes wrong."""
    listed = re.search(r"(?m)^Host calls: \d+\n((?:  .*\n)*)", static.explain(*arguments))[1]
    return [line.split()[0] for line in listed.splitlines()]
