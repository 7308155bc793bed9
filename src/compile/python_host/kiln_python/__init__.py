"""Imports users' Python modules on a machine that may have no GPU and no framework.

Each value equals that of a plain `import`, or using it raises `UnresolvedError`. A process
performs one import. docs/imports.md states the rules.
"""
