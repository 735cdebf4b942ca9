from typing import Any

from rest_framework.routers import SimpleRouter

from monstrum.core.viewsets import ServiceViewSet
from resources.tickets import services


class TicketViewSet(ServiceViewSet):
    """`?q=` and `?status=` narrow the list."""

    serializer_class = services.TicketSchema

    def visible(self) -> Any:
        given = self.request.GET
        rows = services.managed(self.actor)
        return services.search(rows, given.get("q", ""), given.get("status", ""))

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_ticket(actor=self.actor, ticket=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_ticket(actor=self.actor, ticket=instance)


router = SimpleRouter()
router.register("tickets", TicketViewSet, "ticket")
