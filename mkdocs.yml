site_name: resnet-tw
site_description: Align and average millions of time series with one trained network.
site_dir: build/site
theme:
  font: false # No request to a font server.
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., storage, flows]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            members_order: source
nav:
  - index.md
  - Walk-throughs: [heartbeats.md, strides.md, long-table.md]
  - Data in: [inputs.md, recordings.md, corrections.md]
  - Alignment: [model.md, marks.md]
  - Answers: [queries.md, comparisons.md, report.md]
  - Operation: [scheduling.md, clusters.md, stores.md]
  - Reference: [cli.md, api.md, glossary.md, benchmarks.md, references.md, architecture.md]
