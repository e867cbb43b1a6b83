"""Credentials that renew: a target's `auth`."""
