"""The `monstrum` command: Django's command line, with the data folder made ready first."""

import asyncio
import gc
import os
import sys

# These read no data, or prepare the folder themselves.
NEED_NO_DATABASE = {
    *("help", "version", "check", "diffsettings", "findstatic", "spectacular"),
    *("makemigrations", "showmigrations", "sqlmigrate", "migrate"),
    *("up", "web", "restore", "doctor"),
}


def main() -> None:
    gc.set_threshold(20_000)  # The default collects so often that it slows starts and turns.
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "monstrum.settings")
    if sys.platform != "win32":
        import uvloop

        # Daphne makes its loop when it is imported, so the policy has to come first.
        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

    import django
    from django.core.management import CommandError, execute_from_command_line, get_commands

    django.setup()
    from monstrum.core import datadir

    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    try:
        if command == "migrate":
            datadir.create()
        elif command in get_commands() and command not in NEED_NO_DATABASE:
            datadir.prepare()
    except CommandError as error:
        sys.exit(str(error))
    execute_from_command_line(["monstrum", *sys.argv[1:]])
