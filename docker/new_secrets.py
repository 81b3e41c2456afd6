"""Writes the file .env, with fresh secrets for Compose, that only its owner may read."""

import base64
import os
import secrets
from pathlib import Path

RANDOM = ("ADMIN_PASSWORD", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "API_SECRET_KEY")

values = {name: secrets.token_hex(16) for name in RANDOM} | {
    "JWT_SECRET": secrets.token_hex(64),
    "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    "AIRFLOW_UID": str(os.getuid()),
}
os.umask(0o077)
with Path(".env").open("x") as file:
    file.writelines(f"{name}={value}\n" for name, value in values.items())
