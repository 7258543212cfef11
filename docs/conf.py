"""Sphinx's settings. The source directory is the repository, so that links work there and here."""

project = "pgm_gaze"
root_doc = "docs/index"
include_patterns = ["CHANGELOG.md", "docs/**", "models/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"undoc-members": True, "member-order": "bysource"}
napoleon_use_param = napoleon_use_rtype = False  # or each word of a type would become a link
autodoc_typehints = "none"
html_theme = "furo"
html_title = "pgm_gaze"
html_show_copyright = False
