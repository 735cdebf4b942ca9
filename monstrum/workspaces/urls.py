from allauth.account import views as account
from django.urls import path

from monstrum.workspaces import views

urlpatterns = [
    path("setup/<str:token>/", views.first_account, name="setup"),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
]
