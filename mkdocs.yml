# The manual's site, which Zensical builds: see .ci/docs.
site_name: gridbench
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__
theme:
  font: false
  features: [navigation.sections, content.code.copy, toc.integrate]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/own-forecasts.md
      - guides/own-model.md
      - guides/other-libraries.md
      - guides/limits.md
      - guides/nightly.md
      - guides/experiments.md
      - guides/network.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/inputs.md
      - reference/arms.md
      - reference/outputs.md
      - reference/findings.md
      - reference/plans.md
      - reference/python.md
  - methods.md
  - measurements.md
  - research.md
  - contributing.md
