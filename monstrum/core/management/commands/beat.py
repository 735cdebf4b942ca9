from monstrum.core import server
from monstrum.core.management.commands import worker


class Command(worker.Command):
    help = "Wake the workers for sweeps and schedules, for the scaled deployment."
    part = staticmethod(server.run_beat)
