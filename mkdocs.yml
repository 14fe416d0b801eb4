site_name: jointcat
site_description: Regression and association models for clustered categorical responses
site_dir: build/site
use_directory_urls: false
strict: true
exclude_docs: hooks/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # so that a page requests nothing from another site
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light mode}
  features: [content.code.copy, navigation.footer, navigation.prune, navigation.tabs, search.highlight]
extra_css: [site.css]

extra:
  # What readers search for, where a guide's title does not say it.
  keywords:
    data.md: [CSV, Excel, xlsx, Stata, SPSS, SAS, REDCap, import]
    paper-tables.md: [Word, docx, LaTeX, baseline characteristics]
    effects.md: [odds ratio, risk ratio, risk difference]
    tutorial-visits.md: [longitudinal, repeated measures]
    trial-tables.md: [effect at each visit, subgroup, ICC, non-inferiority]
    missing-data.md: [loss to follow-up, dropout, attrition, imputation]
    mixed.md: [random effects, GLMM, multilevel]
    power.md: [sample size, stepped wedge]
    square-tables.md: [kappa, agreement, McNemar]
    within.md: [conditional logistic, case-control]

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true # the hook turns these into MathML
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [docs/hooks/pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/hooks/signatures.py]
            filters: ["!^_"]
            heading_level: 1
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# The hook adds the README as index.md, the pages of "About", and a page for each public name and command under "Reference".
nav:
  - Start:
      - jointcat: index.md
      - start.md
      - glossary.md
      - peers.md
      - performance.md
  - Tutorials:
      - Two eyes: tutorial-eyes.md
      - A trial, to its tipping point: tutorial-trial.md
      - Planning a trial: tutorial-planning.md
      - Visits with dropout: tutorial-visits.md
      - Daily states, with death: tutorial-states.md
      - Two eyes at many visits: tutorial-clinic.md
      - Seven raters: tutorial-raters.md
      - A reader study: tutorial-readers.md
      - Two kinds of effect: tutorial-two-effects.md
      - A nominal response: tutorial-nominal.md
      - 28 hand joints: tutorial-hands.md
      - Paired scores: tutorial-paired-scores.md
  - Guide:
      - Data and models:
          - data.md
          - models.md
          - choosing.md
          - gee.md
          - mixed.md
          - within.md
          - bayes.md
      - Study designs:
          - power.md
          - groups-and-time.md
          - missing-data.md
          - surveys.md
          - responses.md
      - After the fit:
          - intervals.md
          - effects.md
          - trial-tables.md
          - predictions.md
          - checking.md
          - residuals.md
          - selection.md
          - simulation.md
          - report.md
          - paper-tables.md
          - saved-fits.md
      - Counts and scores:
          - ratios.md
          - square-tables.md
          - bayes-tables.md
          - paired-scores.md
  - Methods:
      - methods/errors.md
      - methods/checks.md
      - methods/likelihoods.md
      - methods/search.md
      - methods/gee.md
      - methods/mixed.md
      - methods/transitions.md
      - methods/own.md
      - bibliography.md
  - Reference:
      - interface.md
  - About:
      - development.md
      - changelog.md
      - credits.md
      - Licence: licence.md
