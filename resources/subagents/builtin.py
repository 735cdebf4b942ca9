"""The subagents that nobody has to pick."""

from resources.subagents.models import Subagent

EVERYTHING = "*"

GENERAL = Subagent(
    name="general",
    description="Does a self-contained piece of work with your own tools.",
    prompt="Do the whole task, and check your result.",
    tools=[EVERYTHING],
)
EXPLORER = Subagent(
    name="explorer",
    description="Searches and reads the repository, and changes nothing.",
    prompt="Search widely, then read what matters. Cite each finding as path:line.",
    tools=["Read", "Glob", "Grep"],
)
BUILT_IN = {each.name: each for each in (GENERAL, EXPLORER)}
