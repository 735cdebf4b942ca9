"""The templates that come with Monstrum."""

from dataclasses import replace

from resources.presets.templates import Need, Template

_READ = ["Read", "Glob", "Grep"]
_FIND_TICKETS = ["search_tickets", "get_ticket_details"]
_READING = Need(
    "repository", "Repository", "It may read and search all of it.", {"operations": _READ}
)


def _reader(label: str, icon: str, description: str, prompt: str) -> Template:
    prompt += " Read the repository before you answer, and cite path:line. Never edit files."
    settings = {"icon": icon, "read_only": True, "system_prompt": prompt}
    return Template(label, description, settings, [_READING])


TEMPLATES = {
    "codebase-qa": _reader(
        "Codebase Q&A",
        "code",
        "Answers questions about a repository, citing file and line.",
        "You answer questions about this repository. Say so when the code does not settle one.",
    ),
    "qa-helper": _reader(
        "QA Helper",
        "flask-conical",
        "Explains a repository's testing patterns and drafts test cases.",
        "You explain testing patterns and help write test cases in the style of the existing ones.",
    ),
    "docs-writer": Template(
        "Docs Folder Writer",
        "Writes documentation from the code, and can edit only docs/.",
        {
            "icon": "book-open",
            "system_prompt": "You write and edit the documentation under docs/. Check each "
            "statement against the code, and follow the style of the pages that are there.",
        },
        [
            Need(
                "repository",
                "Repository",
                "It may read all of it, and write under docs/ in a private checkout.",
                {"operations": [*_READ, "Edit", "Write"], "scope": {"write_paths": ["docs/**"]}},
            )
        ],
    ),
    "onboarding": _reader(
        "Onboarding Bot",
        "graduation-cap",
        "Shows newcomers how to set a project up and find their way.",
        "You explain how to set up the project, in numbered steps, to someone who is new to it.",
    ),
    "triage": replace(
        _reader(
            "Triage Bot",
            "bug",
            "Turns a bug report into steps to reproduce and a likely cause.",
            "Given a bug report, look for a ticket about it, then suggest steps to reproduce it "
            "and its likely cause.",
        ),
        built_in={"operations": _FIND_TICKETS},
    ),
    "operations": Template(
        "Operations Bot",
        "Inspects a server with commands that change nothing.",
        {
            "icon": "activity",
            "reasoning_mode": "adaptive",
            "monthly_budget_usd": 20,
            "system_prompt": "You inspect servers and diagnose faults. Report what the commands "
            "showed apart from what you suspect, and propose changes for a person to make.",
        },
        [
            Need(
                "ssh",
                "Server",
                "It may run uptime, df, free, ls, systemctl status, and cat under /var/log.",
                {
                    "scope": {
                        "commands": [
                            "uptime",
                            "df *",
                            "free *",
                            "ls *",
                            "systemctl status *",
                            "cat /var/log/*",
                        ]
                    }
                },
            ),
            Need("web", "Web access", "To look up documentation.", {}, required=False),
        ],
        next_step="Its budget is $20 a month. Add a scheduled task for a daily inspection.",
    ),
    "orchestrator": Template(
        "Orchestrator Bot",
        "Splits a request among other bots and joins their answers.",
        {
            "icon": "users",
            "reasoning_mode": "adaptive",
            "system_prompt": "You hand each part of a request to the bot best suited to it, with "
            "all that it needs to know. Adjust your plan to their answers, then sum them up.",
        },
        [
            Need(
                "bot",
                "Bots",
                "They get none of their tools until you set each binding's delegate scope.",
                {},
                many=True,
            )
        ],
    ),
    "public-support": Template(
        "Public Support Bot",
        "Answers visitors from a knowledge base, and files tickets for the rest.",
        {
            "icon": "life-buoy",
            "monthly_budget_usd": 20,
            "greeting": "Hello! What can I help you with?",
            "system_prompt": "You answer customers from the knowledge base and from nothing else. "
            "When it has no answer, say so, ask how the team can reach them, open one ticket and "
            "tell them its number.",
        },
        [
            Need(
                "knowledge",
                "Knowledge base",
                "Anyone who can reach the bot can learn all that is in it.",
                {"audience": "everyone"},
            )
        ],
        {
            "operations": [*_FIND_TICKETS, "create_ticket"],
            "audience": "everyone",
            "approval": "never",
        },
        "Its budget is $20 a month. To open it to visitors, switch on its embedded chat.",
    ),
}
