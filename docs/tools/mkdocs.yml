site_name: tensorflow_hs
docs_dir: ..
site_dir: ../../site
exclude_docs: /tools/
use_directory_urls: false  # so that the site also works from the file system
hooks: [pages.py]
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
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            extensions: [docstrings.py]
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            line_length: 88
