site_name: holdfair
site_dir: build/manual
copyright: The holdfair contributors. Apache-2.0.
use_directory_urls: false  # so that the pages also open as files
hooks: [docs/home.py]
exclude_docs: |
  home.py
  __pycache__
extra_css: [manual.css]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/biased-labels.md
      - tutorials/model-labels.md
      - tutorials/text-classifier.md
      - tutorials/corpus.md
  - concepts.md
  - How to:
      - how-to/own-data.md
      - how-to/labels.md
      - how-to/checking.md
      - how-to/decisions.md
      - how-to/serving.md
      - how-to/audit.md
      - how-to/training.md
      - how-to/own-loop.md
      - how-to/selection.md
      - how-to/generation.md
  - Results:
      - results/index.md
      - results/checks.md
      - results/sources.md
      - results/real-noise.md
      - results/learners.md
      - results/audit.md
      - results/repair.md
      - results/methods.md
      - results/paper.md
      - results/generation.md
      - results/selection.md
      - results/tokens.md
      - results/intervals.md
      - results/performance.md
      - results/scaling.md
      - results/data.md
  - Reference:
      - reference/index.md
      - reference/commands.md
      - reference/python.md
      - reference/data.md
      - reference/outputs.md
      - reference/relabelling.md
      - reference/audit.md
      - reference/repair.md
      - reference/guides.md
      - reference/models.md
      - reference/generation.md
      - reference/selection.md
      - reference/tokens.md
      - reference/metrics.md
      - reference/studies.md
      - reference/scaling.md
  - limits.md
  - contributing.md

theme:
  name: material
  font: false  # Material would fetch its fonts from Google
  palette: {primary: blue grey}
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "!^(with_forecast|with_regions|group_sums|check|rows_of|combined|from_dict|led_by|with_caution)$"]
            heading_level: 3
            line_length: 88
            members_order: source
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
