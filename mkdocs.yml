site_name: hyperform
site_dir: dist/manual
use_directory_urls: false
exclude_docs: "*.py*"
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn}
nav: [tutorial.md, commands.md, inputs.md, training.md, auto.md, hierarchies.md, maps.md, links.md, paths.md, layers.md, forms.md,
  geometry.md, translation.md, scaling.md, runs.md, results.md, papers.md, performance.md, architecture.md, api.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/docstrings.py]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            show_bases: false
            show_source: false
