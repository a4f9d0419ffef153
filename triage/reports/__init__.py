"""From saved records to Markdown and plots."""
