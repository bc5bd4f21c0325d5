site_name: tensorflow_hs
docs_dir: ..
site_dir: ../../site
exclude_docs: |
  /tools/*
  !/tools/copy.js
  !/tools/site.css
use_directory_urls: false  # so that the site also works from the file system
hooks: [pages.py, reference.py, search.py]
extra_css: [tools/site.css]
extra_javascript: [tools/copy.js]
extra:
  polyfills: [search/worker.js]  # written by search.py
theme:
  name: material
  font: false
  palette: {primary: black}
  features: [navigation.sections, navigation.footer, content.code.copy]
validation:
  links: {absolute_links: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions:
  - toc: {permalink: true, toc_depth: 2}
  - pymdownx.superfences
plugins:
  - search:
      separator: '\b(?:tensorflow_)?hs\.|[\s\-_.,:;!=\[\]()"/`]+'
      pipeline: []  # no stop words, since `where` and `do` are names
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            extensions: [docstrings.py]
            docstring_options: {returns_multiple_items: false, returns_named_value: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
            line_length: 88
