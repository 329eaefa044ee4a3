"""Every setting, as frozen records.

The defaults are the plain algorithm with each trick off; a recipe turns on what it uses. That also
lets a stored run open after a field is added, so a new field's default must keep the old behaviour.
"""
