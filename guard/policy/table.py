"""The base of every table in the guard's own TOML files: unknown keys and wrong types are refused."""

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
