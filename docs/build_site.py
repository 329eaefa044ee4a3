"""Builds the manual as a searchable site in `site/`. A broken link or anchor fails the build."""

import logging
import shutil
import tempfile
from pathlib import Path

from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parents[1]
# The pages link to these, so the site has them where the repository does.
_FILES = "README.md", "BUILD.md", "CHANGELOG.md", "CITATION.cff"
_FOLDERS = "docs", "experiments", "colab", "alphazero_jax/papers"

if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    with tempfile.TemporaryDirectory() as pages:
        for name in _FILES:
            shutil.copy(ROOT / name, pages)
        for name in _FOLDERS:
            others = shutil.ignore_patterns("__pycache__", "runs", "*.safetensors")
            shutil.copytree(ROOT / name, Path(pages, name), ignore=others)
        file = str(ROOT / "docs" / "mkdocs.yml")
        config = load_config(file, docs_dir=pages, site_dir=str(ROOT / "site"), strict=True)
        config.plugins.on_startup(command="build", dirty=False)
        build(config)
