"""Typed settings and where they come from."""

from worker.settings.duration import Duration
from worker.settings.engine import EngineSettings, TenantSettings
from worker.settings.load import Settings, SettingsError, load

__all__ = ["Duration", "EngineSettings", "Settings", "SettingsError", "TenantSettings", "load"]
