from django.urls import path

from bots.spend import views

urlpatterns = [path("budgets/", views.budgets, name="budgets")]
