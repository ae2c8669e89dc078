"""The operators' numbers: a reference, a table of cases, and recordings of other frameworks."""
