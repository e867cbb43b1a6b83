"""Passwords, sessions and identity providers."""

from evalsite.accounts import config as _config

PASSWORD_SIGN_IN = _config.is_on("EVALSITE_PASSWORD_SIGN_IN", default=True)
OIDC_PROVIDERS = _config.read_providers()
OIDC_RESOLVE_USER_NAME = _config.is_on("SECURITY_JWT_RESOLVE_USER_NAME", default=False)

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "account_login"
# Cookies ignore ports, so Django's usual name would clash with other sites on localhost.
SESSION_COOKIE_NAME = "evalsite_session"

ACCOUNT_ADAPTER = "evalsite.accounts.adapters.PasswordAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_PRESERVE_USERNAME_CASING = True
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "20/m/ip,5/5m/key"}
ACCOUNT_SESSION_REMEMBER = True

SOCIALACCOUNT_ADAPTER = "evalsite.accounts.adapters.ProviderAdapter"
# A link starts the sign-in, since the Content-Security-Policy keeps forms on this site.
SOCIALACCOUNT_LOGIN_ON_GET = True
SOCIALACCOUNT_PROVIDERS = {
    "openid_connect": {"APPS": [each.allauth_app() for each in OIDC_PROVIDERS if each.client_id]}
}
