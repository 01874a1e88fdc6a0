site_name: lpmsim
site_description: Monte-Carlo studies on random graphs
use_directory_urls: false
strict: true
hooks: [scripts/manual.py]
theme:
  name: material
  font: false # so that the site asks no other host for anything
  features: [content.code.copy, navigation.sections]
plugins: [search]
markdown_extensions: [def_list, tables, pymdownx.highlight, pymdownx.superfences]
nav:
  - index.md
  - Tutorials: [tutorial.md, tutorial-real-data.md]
  - Simulation: [studies.md, models.md, results.md, plug-ins.md, tasks.md, clusters.md]
  - Tasks: [node-regression.md, auto.md, graphons.md, links.md, communities.md]
  - Your own graph: [real-graphs.md, files.md]
  - Evidence: [replications.md, reproduction.md, theory.md, performance.md]
  - Reference: [reference.md, architecture.md, changelog.md]
