site_name: gridbench
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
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
