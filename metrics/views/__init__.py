"""The pages of the catalog, the evaluators and the providers."""
