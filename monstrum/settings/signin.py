"""How people sign in."""

import environ

_env = environ.Env()

SIGNIN_APPS = [
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "guardian",
]

AUTH_USER_MODEL = "workspaces.User"
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}"}
    for name in ("MinimumLengthValidator", "CommonPasswordValidator")
]
ANONYMOUS_USER_NAME = None
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"

ACCOUNT_ADAPTER = "monstrum.workspaces.accounts.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {"login": "60/m/ip", "login_failed": "20/m/ip,5/5m/key"}

SOCIALACCOUNT_ADAPTER = "monstrum.workspaces.accounts.SingleSignOnAdapter"
SOCIALACCOUNT_REQUESTS_TIMEOUT = 15
MFA_ADAPTER = "monstrum.workspaces.accounts.SecondFactorAdapter"
MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Monstrum"
MFA_TOTP_TOLERANCE = 1
MFA_ALLOW_UNVERIFIED_EMAIL = True  # No mail is sent, and nobody can sign up unasked.

# allauth counts failed sign-ins and used codes in the cache, so all processes must share it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "monstrum_cache",
        "OPTIONS": {"MAX_ENTRIES": 20_000},
    }
}
# How many proxies add to X-Forwarded-For. Monstrum serves no TLS, so https means at least one.
ALLAUTH_TRUSTED_PROXY_COUNT = _env.int(
    "MONSTRUM_PROXY_COUNT", int(_env.str("MONSTRUM_PUBLIC_URL", "").strip().startswith("https:"))
)
