site_name: Tunbridge
site_dir: build/site
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions: [pymdownx.superfences, {toc: {toc_depth: 3}}]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            # The rest are the protocols between packages.
            filters: ["!^_", "!^(column_kinds|encode|family|further_table|learn|learn_beside|open_rows|shapes|training_table|validate)$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - peers.md
  - Classes and clusters: [classifiers.md, aode.md, outsiders.md, changing.md, discriminative.md, clustering.md, densities.md]
  - Structure: [hmm.md, networks.md, network_structure.md, causality.md, network_files.md, topics.md]
  - Responses and decisions: [regression.md, retention.md, processes.md, ep.md, optimisation.md, ensembles.md]
  - Models of your own: [programs.md, inference.md, posteriors.md, abc.md, objective.md, distributions.md]
  - Reference: [data.md, command.md, scale.md, saving.md, api.md, performance.md, architecture.md]
