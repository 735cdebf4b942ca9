from datetime import UTC, date, datetime, time
from typing import Any
from uuid import UUID

from django.core.management.base import BaseCommand, CommandError

from monstrum.audit import chain, erasing, verifying
from monstrum.audit.models import Entry
from monstrum.core.errors import Invalid, describe
from monstrum.workspaces.services import command_line_actor


class Command(BaseCommand):
    help = "Check the audit log, or erase payloads from it."

    def add_arguments(self, parser: Any) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        verify = actions.add_parser("verify", help="Exit 1, naming the first bad entry, if any.")
        verify.add_argument("--head", help="A head that it printed before, to detect a cut tail.")
        erase = actions.add_parser("erase", help="Empty payloads for good. The chain stays whole.")
        which = erase.add_mutually_exclusive_group(required=True)
        which.add_argument("--task", type=UUID, help="Those of this task.")
        which.add_argument("--entry", type=int, nargs="+", help="Those of these entries.")
        which.add_argument("--before", type=date.fromisoformat, help="Those before this UTC day.")
        erase.add_argument("--reason", required=True)
        erase.add_argument("--workspace", default="default")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        try:
            if action == "verify":
                self._verify(options["head"])
            else:
                self._erase(options)
        except verifying.Tampered as error:
            raise CommandError(f"The audit log is not intact. {error}") from None
        except Invalid as error:
            raise CommandError(describe(error), returncode=2) from None

    def _verify(self, kept_head: str | None) -> None:
        chain.seal()  # So that the head which is printed covers everything up to now.
        report = verifying.verify(kept_head)
        self.stdout.write(
            f"The audit log is intact: {report.sealed:,} entries sealed, "
            f"{report.unsealed:,} not yet sealed, {report.erased:,} with an erased payload.\n"
            f"Head: {report.head}"
        )

    def _erase(self, options: dict[str, Any]) -> None:
        if options["task"]:
            entries = Entry.objects.filter(task_id=options["task"])
        elif options["entry"]:
            entries = Entry.objects.filter(pk__in=options["entry"])
        else:
            entries = Entry.objects.filter(at__lt=datetime.combine(options["before"], time(), UTC))
        actor = command_line_actor(options["workspace"])
        count = erasing.erase(actor=actor, entries=entries, reason=options["reason"])
        self.stdout.write(f"Payloads erased: {count:,}.")
