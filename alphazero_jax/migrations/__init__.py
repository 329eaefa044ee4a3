"""Every released format that is no longer written, and how it is read as the present one."""
